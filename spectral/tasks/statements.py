"""Reducing a response to the statements that can hold its first answer. Offsets are the response's own."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_NEXT_QUESTION = re.compile(
    r"^[ \t#*]{0,8}(?:(?:question|problem|exercise|q|user|human)[ \d]{0,4}[:.]|\[question\])|\bQuestion:",
    re.IGNORECASE | re.MULTILINE,
)
# A full stop ends a statement unless it sits in a number or follows an initial or a title.
_END = re.compile(r"\n|(?<!\b[A-Z])(?<!\b(?:Mr|Dr|St|Mt))(?<!\bMrs)\.(?=[\s*]|$)|[!?](?=\s|$)")
_STEP = re.compile(r"\b(?i:step|statement|clue|premise|case) (?:\d{1,3}|[A-E])\b")
_ITEM = re.compile(r"^[ \t*#]{0,8}(\d{1,3})[.)](?=[ *])", re.MULTILINE)
_OPTION = r"\(?\b[{}][.)] [^\n(]{{1,60}}?\s{{1,4}}"
_MENU = re.compile(
    f"{_OPTION.format('A')}{_OPTION.format('B')}(?:{_OPTION.format('C-D')}){{0,2}}"
    r"\(?\b[C-E][.)] [^\n.]{1,60}(?=[\n.]|$)(?:\n\(?[DE][.)] [^\n.]{1,60}){0,2}"
)
_YES_OR_NO = re.compile(r"\b(?:yes(?: or |/)no|true(?: or |/)false)\b", re.IGNORECASE)
_ECHO_WORDS = 4
"""A statement this long says nothing new if the prompt or the response already holds it."""


@dataclass(frozen=True)
class Statement:
    text: str
    start: int

    def after(self, offset: int) -> "Statement":
        return Statement(self.text[offset:], self.start + offset)


def words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", text.casefold()))


def _split(text: str) -> Iterator[Statement]:
    start = 0
    for end in [*(match.end() for match in _END.finditer(text)), len(text)]:
        if piece := text[start:end].lstrip():
            yield Statement(piece, end - len(piece))
        start = end


def _blank(match: re.Match[str]) -> str:
    return " " * len(match[0])


def _answer_part(response: str) -> str:
    """The response up to an invented next question, with thinking, numbering and menus blanked out."""
    thinking, closed, text = response.rpartition("</think>")
    if "<think>" in text:
        text = text[: text.index("<think>")]
    # A question at the very start restates the one that was asked.
    opening = len(text) - len(text.lstrip())
    if invented := next((m for m in _NEXT_QUESTION.finditer(text) if m.start() > opening), None):
        text = text[: invented.start()]
    numbering = [match[1] for match in _ITEM.finditer(text)]
    if "1" in numbering and ("2" in numbering or _ITEM.match(text, opening) is None):
        text = _ITEM.sub(_blank, text)
    for pattern in (_STEP, _MENU, _YES_OR_NO):
        text = pattern.sub(_blank, text)
    return " " * len(thinking + closed) + text


def statements(response: str, prompt: str) -> list[Statement]:
    """What the response asserts before it moves on, without questions, loops and echoes of the prompt."""
    asked = {words(statement.text) for statement in _split(prompt)}
    kept: list[Statement] = []
    seen: set[tuple[str, ...]] = set()
    for statement in _split(_answer_part(response)):
        key = words(statement.text)
        if statement.text.endswith("?") or (len(key) >= _ECHO_WORDS and key in asked):
            continue
        if len(key) < _ECHO_WORDS or key not in seen:
            kept.append(statement)
        seen.add(key)
    return kept
