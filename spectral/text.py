"""Text for people to read, with other people's made safe to show."""

import re
from collections.abc import Iterable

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
