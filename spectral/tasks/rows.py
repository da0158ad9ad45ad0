"""Rows of a JSONL, JSON, CSV, TSV or Parquet file, each with its place in that file."""

import csv
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from spectral.errors import SpectralError

RECORD_LIMIT = 1 << 28
"""Characters in one line or one CSV field."""
FILE_LIMIT = 1 << 30
"""Bytes in a file given by its path. A stream has no such limit."""
_HEADER_WITHIN = 50
_UNDECODED = re.compile("[\udc80-\udcff]")
_BETWEEN_VALUES = re.compile(r"[ \t\r\n,]*")


class MissingHeader(SpectralError):
    """No wanted column was found. The caller knows which option names one."""


@dataclass(frozen=True)
class Row:
    values: dict[str, Any]
    """By `column_key`."""
    origin: str
    """Such as `tasks.csv, line 7`."""
    delimiter: str = ""


def column_key(name: str) -> str:
    """A column's name without regard to case or spacing: `Best Answer` is `best_answer`."""
    return "_".join(name.casefold().replace("-", " ").split())


def shown(names: Iterable[str]) -> str:
    """Names from a file, short and escaped enough for a message."""
    return ", ".join(repr(name[:60]) for name in islice(names, 30)) or "none"


def read_rows(path: Path, wanted: Collection[str]) -> Iterator[Row]:
    """The rows of a UTF-8 or Parquet file that are not empty. A table's header holds a `wanted` column."""
    suffix = path.suffix.lower()
    try:
        if path.stat().st_size > FILE_LIMIT:
            raise SpectralError(f"{path} is larger than {FILE_LIMIT:,} bytes. Split it.")
        if suffix == ".parquet":
            yield from _parquet_rows(path)
            return
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as stream:
            if suffix in (".jsonl", ".ndjson"):
                yield from jsonl_rows(stream, str(path))
            elif suffix == ".json":
                yield from _json_rows(stream, str(path))
            elif suffix in (".csv", ".tsv"):
                yield from table_rows(stream, str(path), wanted, "\t,;" if suffix == ".tsv" else ",;\t")
            else:
                raise SpectralError(f"{path} must end in .jsonl, .json, .csv, .tsv or .parquet.")
    except OSError as error:
        raise SpectralError(f"Cannot read {path}: {error.strerror or error}.") from error


def jsonl_rows(stream: TextIO, name: str) -> Iterator[Row]:
    for number, line in enumerate(_lines(stream, name), 1):
        # Joining files leaves a byte-order mark at the start of each part.
        if text := line.lstrip("\ufeff").strip():
            try:
                record = json.loads(text)
            except (ValueError, RecursionError) as error:
                problem = _not_json(name, number, error)
                raise SpectralError(f"{problem} JSONL holds one whole object on each line.") from error
            yield from _record(record, f"{name}, line {number}")


def table_rows(stream: TextIO, name: str, wanted: Collection[str], delimiters: str = ",;\t") -> Iterator[Row]:
    """The rows below the first line that names a `wanted` column under one of the `delimiters`."""
    csv.field_size_limit(max(csv.field_size_limit(), RECORD_LIMIT))
    lines = _lines(stream, name)
    top, delimiter, header = _header(lines, name, wanted, delimiters)
    names = [cell.strip() for cell in header]
    keys = _keys(names, f"{name}, line {top}")
    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=spaced)
    while True:
        origin = f"{name}, line {top + reader.line_num + 1}"
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise SpectralError(
                f"{origin}: {error}. Put the field in double quotes, and double each quote inside it."
            ) from error
        if cells is None:
            return
        if not any(trimmed := [cell.strip() for cell in cells]) or trimmed == names:
            continue
        if len(cells) < len(keys) or any(trimmed[len(keys) :]):
            raise SpectralError(
                f"{origin} has {len(cells)} field(s), but the header has {len(keys)}. "
                f"Give every column a field, and put any text that holds {delimiter!r} in double quotes."
            )
        yield Row({key: cell for key, cell in zip(keys, cells, strict=False) if key}, origin, delimiter)


def _lines(stream: TextIO, name: str) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: stream.readline(RECORD_LIMIT + 1), ""), 1):
        if len(line) > RECORD_LIMIT:
            raise SpectralError(f"{name}, line {number} is longer than {RECORD_LIMIT:,} characters.")
        if not line.isascii() and _UNDECODED.search(line):
            raise SpectralError(f"{name}, line {number} is not UTF-8 text. Save the file as UTF-8.")
        if "\0" in line:
            raise SpectralError(f"{name}, line {number} holds a NUL character: is it binary, or UTF-16?")
        yield line


def _header(
    lines: Iterator[str], name: str, wanted: Collection[str], delimiters: str
) -> tuple[int, str, list[str]]:
    """The header's line number, delimiter and cells. What lies above it is a title."""
    keys, first = {column_key(column) for column in wanted}, ""
    for number, line in enumerate(islice(lines, _HEADER_WITHIN), 1):
        first = first or line.strip()
        splits = {delimiter: next(csv.reader([line], delimiter=delimiter), []) for delimiter in delimiters}
        if fitting := [d for d, cells in splits.items() if not keys.isdisjoint(map(column_key, cells))]:
            delimiter = max(fitting, key=lambda d: len(splits[d]))
            cells = splits[delimiter]
            while not cells[-1].strip():
                cells.pop()
            return number, delimiter, cells
    raise MissingHeader(
        f"{name} has no header that names any of {shown(wanted)} in its first {_HEADER_WITHIN} lines. "
        f"It begins {first[:200]!r}."
    )


def _keys(names: Iterable[str], origin: str) -> list[str]:
    keys = [column_key(name) for name in names]
    if len(set(keys)) < len(keys) and (twice := [key for key, n in Counter(keys).items() if key and n > 1]):
        raise SpectralError(f"{origin} has more than one column named {shown(twice)}. Rename one of them.")
    return keys


def _record(record: object, origin: str) -> Iterator[Row]:
    if not isinstance(record, dict):
        raise SpectralError(f'{origin} is not an object with named fields, such as {{"name": "value"}}.')
    if any(value not in (None, "") for value in record.values()):
        yield Row(dict(zip(_keys(record, origin), record.values(), strict=True)), origin)


def _not_json(name: str, line: int, error: Exception) -> str:
    cause = error.msg if isinstance(error, json.JSONDecodeError) else "a value is too long or too deep"
    return f"{name}, line {line} is not valid JSON: {cause}."


def _json_rows(stream: TextIO, name: str) -> Iterator[Row]:
    """An array of objects, an object that wraps one such array, or objects one after another."""
    text = "".join(_lines(stream, name))
    values = list(_json_values(text, name, 0, len(text)))
    if len(values) == 1 and isinstance(whole := values[0][1], list):
        values = list(_json_values(text, name, text.index("[") + 1, text.rindex("]")))
    elif len(values) == 1 and isinstance(whole, dict):
        tables = [v for v in whole.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
        if len(tables) == 1:
            for number, record in enumerate(tables[0], 1):
                yield from _record(record, f"{name}, item {number}")
            return
    yield from chain.from_iterable(_record(record, f"{name}, line {line}") for line, record in values)


def _json_values(text: str, name: str, start: int, stop: int) -> Iterator[tuple[int, object]]:
    """The values in `text[start:stop]`, each with the line on which it begins."""
    decoder, line, counted = json.JSONDecoder(), 1, 0
    while (gap := _BETWEEN_VALUES.match(text, start)) and gap.end() < stop:
        line, counted = line + text.count("\n", counted, gap.end()), gap.end()
        try:
            value, start = decoder.raw_decode(text, counted)
        except (ValueError, RecursionError) as error:
            raise SpectralError(_not_json(name, getattr(error, "lineno", line), error)) from error
        yield line, value


def _parquet_rows(path: Path) -> Iterator[Row]:
    # Imported here, since it takes longer than reading most text files.
    import pyarrow.parquet

    try:
        with path.open("rb") as file:
            batches = pyarrow.parquet.ParquetFile(file).iter_batches(batch_size=1024)
            for number, record in enumerate(chain.from_iterable(b.to_pylist() for b in batches), 1):
                yield from _record(record, f"{path}, row {number}")
    except (pyarrow.ArrowException, UnicodeError) as error:
        raise SpectralError(f"{path} is not a readable Parquet file: {error}") from error
