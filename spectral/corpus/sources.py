"""Where a corpus's text comes from: files, folders, gzip, standard input, a column of JSONL or CSV."""

import gzip
import io
import os
import re
import sys
import sysconfig
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TextIO

from spectral.errors import SpectralError
from spectral.tasks.rows import MissingHeader, Row, column_key, jsonl_rows, shown, table_rows

STDIN = "-"
STDLIB = "stdlib"
BLOCK = 1 << 21
"""Characters handled at a time, and the longest run without white space."""
_CHOOSE = "Choose the column with --column."

# Many installs lack these folders, and the tests hold files in other encodings on purpose.
_NOT_STDLIB = {
    "site-packages",
    "dist-packages",
    "test",
    "tests",
    "idlelib",
    "lib2to3",
    "tkinter",
    "turtledemo",
}
_WIKIEXTRACTOR_MARKUP = re.compile(r'<doc id="\d+"[^\n]*>(?=\r?\n)|</doc>')

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


class Layout(StrEnum):
    TEXT = "text"
    JSONL = "jsonl"
    CSV = "csv"


_SUFFIXES = {".jsonl": Layout.JSONL, ".ndjson": Layout.JSONL, ".csv": Layout.CSV, ".tsv": Layout.CSV}


@dataclass(frozen=True)
class Reading:
    """How files become text. With no `layout`, each file's suffix decides; `glob` selects inside folders."""

    column: str = "text"
    encoding: str = "utf-8-sig"
    layout: str | None = None
    glob: str = "*"

    def __post_init__(self) -> None:
        if self.layout not in (None, *Layout):
            raise SpectralError(f"There is no layout {self.layout!r}. Choose from {', '.join(Layout)}.")


def read_text(paths: Paths, reading: Reading | None = None) -> Iterator[str]:
    """The text of `paths`, in order, as blocks that never end inside a word."""
    reading = reading or Reading()
    files = [file for path in listed(paths) for file in _files(path, reading.glob)]
    return _gathered(piece for file in files for piece in _pieces(file, reading))


def listed(paths: Paths) -> list[str]:
    if not (found := [paths] if isinstance(paths, str | os.PathLike) else paths):
        raise SpectralError(f"Name a file, a folder, {STDIN!r} for standard input, or {STDLIB!r}.")
    return [os.fspath(path) for path in found]


def _files(path: str, glob: str) -> list[str]:
    if path == STDIN:
        return [path]
    root, left_out = Path(path), set()
    if path == STDLIB:
        root, glob, left_out = Path(sysconfig.get_path("stdlib")), "*.py", _NOT_STDLIB
    if not path or not root.exists():
        raise SpectralError(f"No such file or folder: {path!r}. The built-in corpus is {STDLIB!r}.")
    if not root.is_dir():
        return [str(root.absolute()) if root.name == STDIN else str(root)]
    found = []
    for folder, folders, names in os.walk(root, onerror=_unreadable):
        folders[:] = [name for name in folders if not name.startswith(".") and name not in left_out]
        found += [Path(folder, name) for name in names if not name.startswith(".")]
    if not (files := sorted(file for file in found if file.match(glob or "*") and file.is_file())):
        raise SpectralError(f"The folder {path!r} holds no file that matches {glob!r}.")
    return [str(file) for file in files]


def _unreadable(error: OSError) -> None:
    raise SpectralError(f"Cannot read {error.filename!r}: {error.strerror}.") from error


@contextmanager
def _opened(file: str, encoding: str) -> Iterator[TextIO]:
    if file == STDIN:
        stream = io.TextIOWrapper(sys.stdin.buffer, encoding)
        try:
            yield stream
        finally:
            stream.detach()
    else:
        with (gzip.open if file.lower().endswith(".gz") else open)(file, "rt", encoding=encoding) as opened:
            yield opened


def _pieces(file: str, reading: Reading) -> Iterator[str]:
    name = "standard input" if file == STDIN else repr(file)
    layout = reading.layout or _SUFFIXES.get(Path(file.lower().removesuffix(".gz")).suffix, Layout.TEXT)
    remedy = "Name its encoding with --encoding, or leave it out (--glob selects inside a folder)."
    try:
        with _opened(file, reading.encoding) as stream:
            for piece in _decoded(stream, name, layout, reading.column):
                if "\0" in piece:
                    raise SpectralError(f"{name} holds NUL characters: it is binary, or UTF-16. {remedy}")
                yield piece
    except MissingHeader as error:
        raise SpectralError(f"{error} {_CHOOSE}") from error
    except UnicodeError as error:
        encoding = reading.encoding.removesuffix("-sig")
        raise SpectralError(
            f"{name} is binary, or text in another encoding than {encoding}. {remedy}"
        ) from error
    except LookupError as error:
        raise SpectralError(f"Unknown text encoding {reading.encoding!r}.") from error
    except (OSError, EOFError, zlib.error) as error:
        raise SpectralError(f"Cannot read {name}: {error}.") from error


def _plain(stream: TextIO, name: str) -> Iterator[str]:
    rest = ""
    while text := stream.read(BLOCK):
        text = _WIKIEXTRACTOR_MARKUP.sub(" ", rest + text + stream.readline(BLOCK))
        rest = "" if text[-1].isspace() else text.rsplit(maxsplit=1)[-1]
        if len(rest) > BLOCK and "\0" not in rest:
            raise SpectralError(
                f"{name} runs for over {BLOCK:,} characters with no white space between words."
            )
        yield text if "\0" in rest else text[: len(text) - len(rest)]
    yield rest


def _column(rows: Iterable[Row], column: str) -> Iterator[str]:
    key = column_key(column)
    for row in rows:
        if key not in row.values or not isinstance(row.values[key], str | None):
            raise SpectralError(
                f"{row.origin} has no text in a column {column!r}; it has {shown(row.values)}. {_CHOOSE}"
            )
        yield row.values[key] or ""


def _decoded(stream: TextIO, name: str, layout: str, column: str) -> Iterator[str]:
    if layout == Layout.TEXT:
        return _plain(stream, name)
    return _column(
        jsonl_rows(stream, name) if layout == Layout.JSONL else table_rows(stream, name, [column]), column
    )


def _gathered(pieces: Iterable[str]) -> Iterator[str]:
    """Short records and files are joined, since the tokenizer's cost is by the block."""
    held: list[str] = []
    size = 0
    for piece in pieces:
        held.append(piece)
        size += len(piece) + 1
        if size >= BLOCK // 2:
            yield "\n".join(held)
            held, size = [], 0
    if held:
        yield "\n".join(held)
