"""Text for people to read, with other people's made safe to show."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MARKUP = re.compile(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])")


def printable(text: str) -> str:
    """Text that cannot drive a terminal: control characters other than newline and tab are spelled out."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def markdown(text: str) -> str:
    """One line of markdown that renders as `text`."""
    return _MARKUP.sub(lambda match: "\\" + match[0], " ".join(printable(text).split()))


def slug(text: str) -> str:
    """A name that is safe in a path, a test id and a `-k` expression."""
    return re.sub(r"[^\w.-]+", "-", text).strip("-.")[:80] or "unnamed"


def listed(items: Iterable[object], conjunction: str = "and") -> str:
    """`a, b and c`."""
    words = list(map(str, items))
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def abridged(message: str) -> str:
    """A library's message on one line, and short enough to quote in one of ours."""
    return " ".join(message.split())[:300]


def ranges(numbers: Sequence[int]) -> str:
    """`0, 3-5` for 0, 3, 4 and 5."""
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda at: at[1] - at[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def as_sentence(clause: str) -> str:
    """With a capital and a full stop. The other letters keep their case."""
    return f"{clause[0].upper()}{clause[1:]}."
