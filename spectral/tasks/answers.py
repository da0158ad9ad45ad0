"""The accepted answers in a task file's cells, without the working, units and reasons around them."""

import re
from collections.abc import Sequence
from decimal import Decimal

import regex

from spectral.errors import SpectralError
from spectral.tasks.cells import Row, scalar, unprinted
from spectral.tasks.columns import LABELS

Answers = list[tuple[str, ...]]
"""For each row."""

_LONGEST_BARE_SOLUTION = 12
"""Words. A `solution` that is longer, and marks no result, is working that no response would match."""
_SPREADSHEET_ERROR = re.compile(r"#(?:DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)")
_EXPONENT = re.compile(r"-?[0-9](?:\.[0-9]{1,20})?E[-+][0-9]{2}")
_FINAL_ANSWER = re.compile(r"(?:####|\nA:)([^\n#]+)\Z")
_BOX = re.compile(r"\\(?:boxed|fbox)(?![a-zA-Z])")
_BOXED = regex.compile(r"\s*(?:(\{((?:[^{}\\]|\\.|(?1))*+)\})|([^\s${]+))", regex.DOTALL)
_UNIT = re.compile(r"(?<=\d) \((?:[^\W\d]|[$%°])[^()]{0,40}\)(?=;|\Z)")
_YES_OR_NO = re.compile(r"(yes|no|true|false)(?:[.,:;!](?:\s.*)?)?", re.IGNORECASE | re.DOTALL)
_IN_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_DECIMAL_COMMA = re.compile(r"-?(?:\d+|[1-9]\d{0,2}(?:[. \xa0\u202f]\d{3})+),\d+")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(?:[. \xa0\u202f]\d{3})+")
_DECIMAL_POINT = re.compile(r"-?[\d,]*\.\d+")


def cell_texts(row: Row, paths: Sequence[str]) -> list[str]:
    """What the row's answer columns hold, with any list taken apart, even one that is printed as text."""
    texts = []
    for path in paths:
        cell = row.get(path)
        listed = unprinted(cell)
        # An answer may itself be a list of numbers, such as an interval.
        if isinstance(listed, list) and all(isinstance(item, str) for item in listed):
            cell = listed
        texts += [row.as_text(path, item).strip() for item in (cell if isinstance(cell, list) else [cell])]
    if broken := next(filter(_SPREADSHEET_ERROR.fullmatch, texts), None):
        raise SpectralError(f"{row.origin}: the answer is a spreadsheet's error, {broken}. Mend or clear it.")
    return [_written_out(text) for text in texts if text]


def read_answers(rows: Sequence[Row], paths: Sequence[str]) -> tuple[Answers, list[str]]:
    """Each row's answers, and a note on each choice that was made for the whole file."""
    worked = tuple(paths) == ("solution",)
    answers = [[_result(text, worked=worked) for text in cell_texts(row, paths)] for row in rows]
    every = [text for texts in answers for text in texts if text]
    notes, rewritten = [], {}
    if every and all(_YES_OR_NO.fullmatch(text) for text in every):
        rewritten = {text: _YES_OR_NO.sub(r"\1", text) for text in every}
    elif tuple(paths) == ("label",) and set(map(scalar, every)) <= {"0", "1"} and "passage" in rows[0].values:
        rewritten = {text: str(LABELS[scalar(text)]) for text in every}
    elif 2 * sum(bool(_UNIT.search(text)) for text in every) > len(every):
        rewritten = {text: _UNIT.sub("", text) for text in every}
    elif _has_decimal_commas(every, rows[0].delimiter):
        rewritten = {text: _with_point(text) for text in every}
        notes.append("Commas in its numbers are read as decimal marks.")
    elif rows[0].delimiter in (";", "\t") and (example := next(filter(_IN_THOUSANDS.fullmatch, every), None)):
        notes.append(
            f"{example} is read as {example.replace(',', '')}. If it is a decimal, write it with a point."
        )
    cleaned = ((scalar(rewritten.get(text, text)) for text in texts if text) for texts in answers)
    return [tuple(dict.fromkeys(texts)) for texts in cleaned], notes


def _written_out(text: str) -> str:
    """A spreadsheet's 1.2E+03 as 1200."""
    return f"{Decimal(text).normalize():f}" if _EXPONENT.fullmatch(text) else text


def _result(text: str, *, worked: bool) -> str:
    if final := _FINAL_ANSWER.search(text):
        return final[1].strip()
    if (boxes := list(_BOX.finditer(text))) and (boxed := _BOXED.match(text, boxes[-1].end())):
        return str(boxed[2] or boxed[3] or "").strip()
    if worked and len(text.split()) > _LONGEST_BARE_SOLUTION:
        return ""
    return text


def _has_decimal_commas(answers: list[str], delimiter: str) -> bool:
    """Whether a table has an answer such as `0,5`, which cannot be in thousands."""
    commas = any(_DECIMAL_COMMA.fullmatch(text) and not _IN_THOUSANDS.fullmatch(text) for text in answers)
    points = any(_DECIMAL_POINT.fullmatch(text) and not _GROUPED.fullmatch(text) for text in answers)
    # Semicolons come from a spreadsheet that has decimal commas. Beside tabs, `3,5` may be two roots.
    return commas and (delimiter == ";" or (delimiter == "\t" and not points))


def _with_point(text: str) -> str:
    if _DECIMAL_COMMA.fullmatch(text) or _GROUPED.fullmatch(text):
        return re.sub(r"[.\s]", "", text).replace(",", ".")
    return text
