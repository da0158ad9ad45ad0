"""Users' own tasks, from JSONL, JSON, CSV, TSV or Parquet."""

import ast
import math
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from spectral.errors import SpectralError
from spectral.tasks.columns import USUAL, Columns, checked, find_columns, parse_columns
from spectral.tasks.rows import MissingHeader, Row, column_key, read_rows
from spectral.tasks.task import Task

__all__ = ["parse_columns", "read_tasks"]

TASK_LIMIT = 1_000_000

_LABELS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "correct", "right"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "incorrect", "wrong"), False),
}
_FINAL_ANSWER = re.compile(r"(?:####|\nA:)([^\n#]+)\Z")
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_WITH_COMMA = re.compile(r"-?\d+,\d+")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_QUOTED_LIST = re.compile(r"\[\s*['\"].{0,100000}['\"]\s*\]", re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]")


def read_tasks(path: str | os.PathLike[str], columns: Columns | None = None) -> tuple[Task, ...]:
    """One task a row. `columns` names those that do not go by a usual name, as `parse_columns` gives them."""
    path, given = Path(path), checked(columns or {})
    rows = _rows(path, given)
    found = find_columns(str(path), dict.fromkeys(key for row in rows for key in row.values), given)
    decimal_commas = _has_decimal_commas(rows, found["answer"])
    tasks: dict[str, Task] = {}
    for number, row in enumerate(rows, 1):
        task = _task(row, number, found, decimal_commas)
        if (earlier := tasks.setdefault(task.id, task)) is not task:
            raise SpectralError(
                f"{row.origin} repeats the id {task.id[:60]!r} of {earlier.origin}. "
                "Make the ids differ, or number the rows instead with id=."
            )
    return tuple(tasks.values())


def _rows(path: Path, given: Columns) -> list[Row]:
    wanted = given.get("prompt") or [name for name in USUAL["prompt"] if "+" not in name]
    try:
        rows = [_unnested(row) for row in islice(read_rows(path, wanted), TASK_LIMIT + 1)]
    except MissingHeader as error:
        raise SpectralError(f"{error} Name the prompt's column with prompt=COLUMN.") from error
    if len(rows) > TASK_LIMIT:
        raise SpectralError(f"{path} has more than {TASK_LIMIT:,} rows. Split it.")
    if not rows:
        raise SpectralError(f"{path} holds no tasks.")
    return rows


def _unnested(row: Row) -> Row:
    """The row with each field of a nested object as a column too, named `outer.inner`."""
    inner = {
        f"{outer}.{column_key(key)}": value
        for outer, nested in row.values.items()
        if isinstance(nested, dict)
        for key, value in nested.items()
    }
    return Row(inner | row.values, row.origin, row.delimiter) if inner else row


def _text(row: Row, key: str, value: object) -> str:
    """A value as a CSV file would hold it; empty where it is missing."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, dict | list | bytes):
        remedy = f"Name a field inside it, as {key}.FIELD" if isinstance(value, dict) else "Make it text"
        raise SpectralError(f"{row.origin}: {key!r} is a {type(value).__name__} value, not text. {remedy}.")
    if _SURROGATE.search(text := str(value)):
        raise SpectralError(f"{row.origin}: {key!r} holds half of a Unicode surrogate pair. Remove it.")
    return text


def _cells(row: Row, keys: Sequence[str]) -> list[str]:
    return [text for key in keys if (text := _text(row, key, row.values.get(key))).strip()]


def _scalar(text: str) -> str:
    """Data frames write 51 as 51.0 in a column that has a gap or a fraction."""
    whole = _WHOLE_NUMBER.fullmatch(text.strip())
    return whole[1] if whole else text.strip()


def _has_decimal_commas(rows: list[Row], keys: Sequence[str]) -> bool:
    """Whether a file with semicolons has an answer such as `0,5`, which cannot be in thousands."""
    cells = (cell.strip() for row in rows if row.delimiter == ";" for cell in _cells(row, keys))
    return any(_WITH_COMMA.fullmatch(cell) and not _THOUSANDS.fullmatch(cell) for cell in cells)


def _answers(row: Row, keys: Sequence[str], decimal_commas: bool) -> tuple[str, ...]:
    answers = []
    for key in keys:
        cell = row.values.get(key)
        if isinstance(cell, str) and _QUOTED_LIST.fullmatch(cell.strip()):
            with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
                cell = ast.literal_eval(cell.strip())
        for value in cell if isinstance(cell, list) else [cell]:
            text = _text(row, key, value).strip()
            if final := _FINAL_ANSWER.search(text):
                text = final[1]
            elif decimal_commas and _WITH_COMMA.fullmatch(text):
                text = text.replace(",", ".")
            answers.append(_scalar(text))
    return tuple(filter(None, dict.fromkeys(answers)))


def _task(row: Row, number: int, columns: Columns, decimal_commas: bool) -> Task:
    category, response, label, name = (
        "".join(_cells(row, columns[field])) for field in ("category", "response", "label", "id")
    )
    parts = [part.strip() for part in _cells(row, columns["prompt"])]
    if not parts:
        raise SpectralError(
            f"{row.origin} has no prompt in {'+'.join(columns['prompt'])!r}. Fill or remove it."
        )
    correct = _LABELS.get(_scalar(label).casefold())
    if label and correct is None:
        raise SpectralError(
            f"{row.origin}: the label {label[:60]!r} is neither true nor false. "
            "Use true/false, yes/no or 1/0, or leave labels out with label=."
        )
    if label and not response:
        raise SpectralError(
            f"{row.origin} has a label but no response. Add the response, or clear the label."
        )
    return Task(
        id=_scalar(name) or str(number),
        prompt=("\n" if any("\n" in part for part in parts) else " ").join(parts),
        kind=category.strip(),
        category=category.strip(),
        answers=_answers(row, columns["answer"], decimal_commas),
        response=response or None,
        correct=correct,
        origin=row.origin,
    )
