"""Reading answers that are numbers or formulas."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from spectral.tasks.grader.clauses import asserted
from spectral.tasks.grader.equality import is_working, same, tight
from spectral.tasks.grader.formulas import Quantity, quantities
from spectral.tasks.grader.latex import boxes
from spectral.tasks.grader.locating import Answer, argues, before_afterword, in_bold
from spectral.tasks.grader.mentions import in_figures, in_words
from spectral.tasks.grader.numerals import Number, number, spelt_numbers
from spectral.tasks.grader.reply import spaces
from spectral.tasks.grader.statements import Statement, split, words

_LEAD_IN = re.compile(
    r"(?:[\s:*_`\"'“(\[{$€£¥₹~≈=]|\\[(\[$]|\\(?:boxed|text|textbf|mathbf)\b|\w ?=(?!=)"
    r"|(?:the|about|approximately|roughly|exactly|therefore|that|indeed|still|simply|just)\b,?){0,60}",
    re.IGNORECASE,
)
_OPERATOR = re.compile(r"(?: [a-z/]+){0,3}[\s)$]{0,4}(?:[+×÷=]|[-/*x] ?[\d($]|\\(?:times|div|cdot))")
_OUTPUT = re.compile(
    r"\boutput\b[^=:\d]{0,30}?(?::|\b(?:is|be)\b)|\b(?:prints|outputs|will print)\b(?! [a-z])", re.IGNORECASE
)
_VERB = re.compile(r"(?: \$?\w+){0,5} (?:is|are|was|were|remain)\b")
_ASIDE = re.compile(r"\([^()]*\)| (?:by|after|when|from|using|if|leaving|per|or)\b.*")
_ORDINAL = re.compile(r"\d(?:st|nd|rd|th)$")
_ASKED_UNIT = re.compile(r"\bhow many (?:more |fewer )?([a-z]+?)s?\b|\bhow much\b", re.IGNORECASE)


@dataclass(frozen=True)
class Amounts:
    """A `Reader` of numbers and formulas."""

    prompt: str

    @cached_property
    def _asked(self) -> set[Number | str]:
        """The numbers that the question gives, which are seldom its answer."""
        found = {number(figures) for figures in re.findall(r"\d+(?:,\d{3})*(?:\.\d+)?%?", self.prompt)}
        return {*filter(None, found), *(value for value, _, _ in spelt_numbers(self.prompt))}

    def _is_new(self, found: Quantity) -> bool:
        form = found.forms[0]
        return form not in self._asked if isinstance(form, Number) else tight(form) not in tight(self.prompt)

    def opening(self, statement: Statement) -> Answer | None:
        """A number on its own. "x = 3" may only begin a trace, and "3 apples:" a list."""
        found = in_figures(statement.text)
        if len(found) != 1 or re.search("[=:]", statement.text) or not _leads(statement.text, found[0]):
            return None
        alone = len(words(statement.text[found[0].end :])) < 3 and not is_working(found[0])
        return _answer(statement, found[0]) if alone else None

    def marked(self, statement: Statement) -> Answer | None:
        """The quantity that leads or, where that starts a calculation, its result."""
        text = statement.text
        found = in_figures(text) or in_words(text)
        if found and boxes(text):
            return _answer(statement, found[-1])
        if not found or not _leads(text, found[0]):
            return None
        if not _OPERATOR.match(text, found[0].end) and not is_working(found[0]):
            step = found[0].result or _VERB.match(text, found[0].end) is not None
            return replace(_answer(statement, found[0]), step=step)
        results = [one for one in found if one.result]
        return replace(_answer(statement, results[-1]), step=True) if results else None

    def in_prose(self, said: Sequence[Statement]) -> Answer | None:
        """The answer in the statement that prints, shows in bold or ends the working."""
        for index, statement in enumerate(said):
            if output := _OUTPUT.search(statement.text):
                rests = [
                    s for s in (statement.after(output.end()), *said[index + 1 : index + 3]) if words(s.text)
                ]
                if rests and (printed := self.marked(rests[0])):
                    return printed
        for find in (in_figures, in_words):
            claims = [Statement(asserted(s.text, find), s.start) for s in said]
            if holding := {claim: found for claim in claims if (found := find(claim.text))}:
                return self._at_once(claims, holding) or self._at_last(claims, holding)
        return None

    def _at_once(self, said: Sequence[Statement], holding: dict[Statement, list[Quantity]]) -> Answer | None:
        """The answer of a response that gives it first, and then elaborates or lists other sums."""
        first, found = next(iter(holding.items()))
        sums = [tight(one.written) for one in quantities(self.prompt) if is_working(one)]
        if first is said[0] and len(sums) == 1:
            if tight(found[0].written).startswith(f"{sums[0]}=") and found[0].plain:
                return _answer(first, found[0])
            if tight(found[0].written) == sums[0] and len(found) == 2 and found[1].plain:
                return _answer(first, found[1])
        argued = any(map(argues, said))
        if self.prompt and len(self._asked) < 2 and not argued:
            for statement, found in holding.items():
                if new := [one for one in found if self._is_new(one)]:
                    bold = [one for one in new if in_bold(statement, _answer(statement, one))]
                    return _answer(statement, (bold or self._in_unit(statement, new) or new)[0])
        return None

    def _at_last(self, said: Sequence[Statement], holding: dict[Statement, list[Quantity]]) -> Answer:
        """The answer of a response that works its way to it."""
        kept = [
            statement for statement in before_afterword(said, next(iter(holding))) if statement in holding
        ]
        answers = [(statement, self._pick(statement, holding[statement])) for statement in kept]
        # What follows an answer in bold is an aside, unless it goes on working towards what was asked.
        worked = False
        for statement, answer in reversed(answers):
            asked_for = self._in_unit(statement, [one for one in holding[statement] if one == answer.value])
            if in_bold(statement, answer) and (asked_for or not worked):
                return answer
            if argues(statement):
                worked = True
                if asked_for:
                    break
        return answers[-1][1]

    def _pick(self, statement: Statement, found: list[Quantity]) -> Answer:
        """The one quantity that a statement is about. Each test narrows the field, if any passes it."""
        main = _ASIDE.sub(spaces, statement.text)
        for keep in (
            lambda one: in_bold(statement, _answer(statement, one)),
            lambda one: one.result,
            self._is_new,
            lambda one: not _ORDINAL.search(one.written),
            lambda one: self._in_unit(statement, [one]),
            lambda one: main[one.start : one.end].strip(),
            lambda one: not is_working(one),
        ):
            found = [one for one in found[-20:] if keep(one)] or found
        return _answer(statement, found[-1])

    @cached_property
    def _unit(self) -> re.Match[str] | None:
        questions = [statement.text for statement in split(self.prompt) if statement.asks]
        return _ASKED_UNIT.search(questions[-1]) if questions else None

    def _in_unit(self, statement: Statement, found: list[Quantity]) -> list[Quantity]:
        """Those that count what the question asks for: "how many eggs", or money for "how much"."""
        if self._unit is None:
            return []
        if self._unit[1] in (None, "dollar"):
            return [one for one in found if statement.text[one.start - 1 : one.start] in ("$", "€", "£")]
        unit = re.compile(rf"\W{{1,4}}{self._unit[1]}", re.IGNORECASE)
        return [one for one in found if unit.match(statement.text, one.end)]

    def agrees(self, answer: Answer, accepted: Sequence[str]) -> bool:
        """Whether it equals an accepted answer."""
        assert isinstance(answer.value, Quantity)
        return any(same(answer.value, one, self.prompt) for one in accepted)


def _answer(statement: Statement, found: Quantity) -> Answer:
    return Answer(found, statement.start + found.start, statement.start + found.end)


def _leads(text: str, found: Quantity) -> bool:
    """Whether only dressing comes before the quantity or its equation. "The 5th form" is no answer."""
    begins = text.find(found.written) if found.written in text else found.start
    ordinal = _ORDINAL.search(found.written) and len(words(text[found.end :])) > 2
    return _LEAD_IN.fullmatch(text, 0, min(begins, found.start)) is not None and not ordinal
