"""Boxes, and the LaTeX and markdown that only dress an answer."""

import re

from spectral.tasks.grader.reply import spaces

_BOX_OR_BRACE = re.compile(r"(?P<box>\\(?:boxed|fbox) ?\{)|\\[{}]|(?P<brace>[{}])")
_WRAPPED = re.compile(
    r"\\(?:text(?:bf|it|rm|normal)?|math(?:rm|bf|it)|mbox|boxed|bm|boldsymbol) ?\{((?:[^{}]|\{[^{}]*\})*)\}"
)
_DRESS = re.compile(
    r"\\(?:left|right|displaystyle|q?quad|boxed(?= \d))\b|\\[()\[\]$;: ]|\\[,!](?!\d{3})|\*\*|[`$~]"
)
BOLD = re.compile(r"(?<![\w*)])\*\*(?=\S)([^*\n]{1,120}?)(?<![:\s])\*\*(?![:\d])")
"""Text in bold, unless it is a label that ends in a colon."""


def boxes(text: str) -> list[tuple[int, int]]:
    """Where the content of each outermost, closed `\\boxed{}` starts and ends."""
    found: list[tuple[int, int]] = []
    opened: list[int | None] = []
    for match in _BOX_OR_BRACE.finditer(text):
        if match["box"] or match["brace"] == "{":
            opened.append(match.end() if match["box"] else None)
        elif match["brace"] and opened and (start := opened.pop()) is not None:
            while found and found[-1][0] > start:
                found.pop()
            found.append((start, match.start()))
    return found


def undressed(text: str) -> str:
    """The text with spaces in the place of fonts, boxes, delimiters and spacing."""
    for _ in range(3):
        text = _WRAPPED.sub(lambda match: f"{match[1]} ".rjust(len(match[0])), text)
    return _DRESS.sub(spaces, text)
