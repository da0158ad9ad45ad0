"""Grading a response against its accepted answers.

The accepted answers decide only what sort of thing to look for. The answer is then located from the response
and the prompt alone, so that where features stop says nothing about whether it is right.
"""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

from spectral.errors import SpectralError
from spectral.tasks import values
from spectral.tasks.statements import Statement, statements, words
from spectral.tasks.values import Finder, Value

_MARKER = re.compile(
    r"\\boxed\{|(?<!#)####(?!#)|^A:"
    r"|(?<!find the )(?<!get the )\banswer\b(?: to [^:=]{1,40}?)?[ *]{0,3}"
    r"(?:(?:is|would be|will be)\b|[:=]|\n)",
    re.IGNORECASE,
)
_LEAD_IN = re.compile(
    r"(?:[\s:*_`\"'“(\[{$€£~≈]|\\[(\[$]|\\(?:boxed|text|textbf|mathbf)\b|\w ?=(?!=)"
    r"|(?:the|about|approximately|therefore|option|that)\b,?){0,12}",
    re.IGNORECASE,
)
_OPERATOR = re.compile(r"[\s)$]{0,4}(?:[-+/×÷^=]|[*x] ?[\d($]|\\(?:times|div|cdot)|plus\b|minus\b|times\b)")
_OUTPUT = re.compile(
    r"\boutput\b[^=:\d]{0,30}?(?::|\b(?:is|be)\b)|\b(?:prints|outputs|will print)\b(?! [a-z])", re.IGNORECASE
)
_AFTERWORD = re.compile(
    r"[\s#*]{0,8}(?:explanation|check|verification|to (?:check|verify)|note)\b", re.IGNORECASE
)
_CONCLUSION = re.compile(r"(?:so|therefore|thus|hence)\b", re.IGNORECASE)
_PREAMBLE = re.compile(r"(?:let|sure|hmm+|okay|ok|well|certainly|good|great)\b|.*:\s*$", re.IGNORECASE)
_CALCULATION = re.compile(r"\(?\d(?:[\d ()*/+-]*\d)?\)?")
_SYMBOLIC = re.compile(r"[+^#=<>*\\]")
_BARE_WORDS = 3
_TOLERANCE = 1e-6
"""Relative, and only where the accepted answer is not a whole number."""


@dataclass(frozen=True)
class Grade:
    correct: bool
    text: str = ""
    """The answer that was found."""
    start: int | None = None
    """The character offset of that answer in the response."""

    @property
    def parsed(self) -> bool:
        """Whether the response gave any answer; one that did not is not `correct`, but is counted apart."""
        return self.start is not None

    def __bool__(self) -> bool:
        return self.correct


def grade(response: str, answers: str | int | float | Sequence[str], prompt: str = "") -> Grade:
    """Grade a response's first answer: a number, a choice (A to E), yes or no, or short text.

    With the `prompt`, echoes of the question are not taken for answers, and options can be picked by name.
    """
    given = [answers] if isinstance(answers, str | int | float) else answers
    accepted = [text for answer in given if (text := str(answer).strip())]
    if not accepted:
        raise SpectralError("There is no accepted answer to grade against.")
    said = statements(response, prompt)
    pick = partial(values.choices, options=values.options_in(prompt))
    for finders in (
        [values.numerals, values.spelt_numbers],
        [values.yes_or_no, values.follows_or_not],
        [pick],
    ):
        if expected := _expected(accepted, finders[0]):
            return _grade_value(said, finders, expected, prompt)
    return _grade_text(said, accepted)


def _expected(accepted: list[str], find: Finder) -> list[Fraction | int | str]:
    """The accepted answers as values, if each is one such value and nothing else."""
    expected = []
    for answer in accepted:
        found = find(answer)
        if len(found) != 1 or (answer[: found[0].start] + answer[found[0].end :]).strip(" $€£%.()"):
            return []
        expected.append(found[0].value)
    return expected


def _grade_value(
    said: list[Statement], finders: Sequence[Finder], expected: list[Fraction | int | str], prompt: str
) -> Grade:
    for statement, found in _candidates(said, finders, prompt):
        correct = any(_same(found.value, answer) for answer in expected)
        return Grade(correct, statement.text[found.start : found.end], statement.start + found.start)
    return Grade(False)


def _same(found: Fraction | int | str, answer: Fraction | int | str) -> bool:
    if isinstance(found, str) or isinstance(answer, str) or answer.denominator == 1:
        return found == answer
    return abs(Fraction(found, 1) / answer - 1) <= _TOLERANCE


def _marked(said: list[Statement], markers: re.Pattern[str]) -> Iterator[Statement]:
    """What follows each statement's answer marker, which may be on the next line."""
    for index, statement in enumerate(said):
        boxed = statement.text.find("\\boxed{")
        if marker := markers.search(statement.text, max(boxed, 0)):
            following = (statement.after(marker.end()), *said[index + 1 : index + 3])
            yield from [rest for rest in following if words(rest.text)][:1]


def _leading(statement: Statement, find: Finder) -> Value | None:
    """The value that a statement opens with or, where that starts a calculation, its result."""
    found = find(statement.text)
    if not found or not _LEAD_IN.fullmatch(statement.text, 0, found[0].start):
        return None
    if isinstance(found[0].value, str) or not _OPERATOR.match(statement.text, found[0].end):
        return found[0]
    return _result(statement, found)


def _result(statement: Statement, found: list[Value]) -> Value | None:
    equals = statement.text.rfind("=")
    after = [value for value in found if value.start > equals >= 0]
    return after[0] if after and not _OPERATOR.match(statement.text, after[0].end) else None


def _candidates(
    said: list[Statement], finders: Sequence[Finder], prompt: str
) -> Iterator[tuple[Statement, Value]]:
    """Places where the answer may be: at the very start, after a marker, and then in plain prose."""
    for first in said[:1]:
        found = finders[0](first.text)
        if found and _opens_with_answer(first, found, finders[0]):
            yield first, found[0]
    for rest in (*_marked(said, _MARKER), *_marked(said, _OUTPUT)):
        yield from ((rest, value) for find in finders if (value := _leading(rest, find)))
    asked = {value.value for find in finders for value in find(prompt) if not isinstance(value.value, str)}
    for find in finders:
        if holding := [(statement, found) for statement in said if (found := find(statement.text))]:
            yield _in_prose(said, holding, asked, prompt)


def _in_prose(
    said: list[Statement],
    holding: list[tuple[Statement, list[Value]]],
    asked: set[Fraction | int],
    prompt: str,
) -> tuple[Statement, Value]:
    """The answer among the statements `holding` a value, given the numbers `asked` about in the prompt."""
    first, found = holding[0]
    if first is said[0] and (result := _asked_sum(first, found, prompt)):
        return first, result
    # A question with nothing to calculate is answered first and elaborated afterwards.
    argued = any("=" in statement.text or _CONCLUSION.match(statement.text) for statement in said)
    at_once = first is said[0] or not isinstance(found[0].value, str)
    if prompt and len(asked) < 2 and at_once and not argued:
        for statement, found in holding:
            if new := [value for value in found if value.value not in asked]:
                return statement, new[0]
    end = next((s.start for s in said if s.start > first.start and _AFTERWORD.match(s.text)), math.inf)
    last, found = [(statement, found) for statement, found in holding if statement.start < end][-1]
    new = [value for value in found if value.value not in asked]
    return last, _result(last, found) or (new or found)[-1]


def _asked_sum(statement: Statement, found: list[Value], prompt: str) -> Value | None:
    """The result of the very calculation that was asked for. A base model goes on to list others like it."""
    asked, stated = (_CALCULATION.findall(text) for text in (prompt, statement.text.partition("=")[0]))
    if len(asked) == 1 and [text.split() for text in asked] == [text.split() for text in stated]:
        return _result(statement, found)
    return None


def _opens_with_answer(statement: Statement, found: list[Value], find: Finder) -> bool:
    value = found[0]
    if _leading(statement, find) is None:
        return False
    if isinstance(value.value, str):
        short = len(words(statement.text)) <= _BARE_WORDS
        return find is values.yes_or_no or short or statement.text[value.start] == "("
    # "x = 3" may only begin a trace, and "3 apples:" a list.
    stands_alone = len(found) == 1 and not re.search("[=:]", statement.text)
    return stands_alone and len(words(statement.text[value.end :])) < _BARE_WORDS


def _normal(text: str) -> str:
    """Words without case, accents or articles, between spaces, so that only whole words match."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    tokens = [
        str(values.NUMBER_WORDS.get(word, word)) for word in words(re.sub(r"(?<=\d),(?=\d{3})", "", plain))
    ]
    kept = [token for token in tokens if token not in ("a", "an", "the")] or tokens or [text.strip()]
    return f" {' '.join(kept)} "


def _states(text: str, answer: str) -> bool:
    if _SYMBOLIC.search(answer):
        # A formula's signs matter and its spacing does not.
        formula = r"\s*".join(map(re.escape, "".join(answer.strip("$").split())))
        return re.search(rf"(?<![\w+^-]){formula}(?!\w|\s*[-+^*/]\s*\w)", text) is not None
    stated, wanted = _normal(text), _normal(answer)
    return wanted in stated and f" not{wanted}" not in stated


def _grade_text(said: list[Statement], accepted: list[str]) -> Grade:
    conclusions = [statement for statement in said[-1:] if _CONCLUSION.match(statement.text)]
    direct = [statement for statement in said if not _PREAMBLE.match(statement.text)]
    for statement in (*_marked(said, _MARKER), *conclusions, *direct, *said):
        text = statement.text.strip().lstrip(":* ")
        correct = any(_states(text, answer) for answer in accepted)
        return Grade(correct, text, statement.start + statement.text.index(text))
    return Grade(False)
