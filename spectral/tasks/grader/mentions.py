"""The quantities that a statement mentions, with each list, range and hedge taken as one."""

import re
from dataclasses import replace
from fractions import Fraction

from spectral.tasks.grader.formulas import Quantity, quantities
from spectral.tasks.grader.latex import undressed
from spectral.tasks.grader.numerals import spelt_numbers
from spectral.tasks.grader.reply import spaces
from spectral.tasks.grader.statements import words

MONTH = "(?:January|February|March|April|May|June|July|August|September|October|November|December)"
_DAY = re.compile(
    rf"\b{MONTH} \d\d?(?:st|nd|rd|th)?,?(?= \d{{4}})|\b\d\d?(?:st|nd|rd|th)? {MONTH}(?=,? \d{{4}})"
)
_BOUND = re.compile(r"\b(?:(?:more|less|fewer|greater) than |over |under |out of |is [<>≤≥] ?)\$?[\d,.]*\d")
_JOIN = re.compile(
    r"(?P<unit>(?: [a-z]+)?)[ ,(]*(?:(?P<or>\b(?:or|maybe|perhaps|possibly)\b"
    r"(?:,? (?:maybe|perhaps|possibly))?)"
    r"|(?P<range>\bto\b)|\band\b|(?<=,)| (?<=, ))[ €£]*(?:[a-z] ?= ?)?"
)
_COMPOUND = re.compile(
    r" (?:hour|minute|feet|foot|dollar|pound)s?,?(?: and)? \d+ (?:minute|second|inch|cent|ounce)"
)


def in_words(text: str) -> list[Quantity]:
    """The numbers that are spelt out."""
    found = [Quantity((value,), str(value.figure), a, b) for value, a, b in spelt_numbers(text)]
    return _joined(text, found)


def in_figures(text: str) -> list[Quantity]:
    """The numbers and formulas, but for bounds and the day of a date."""
    return _joined(text, quantities(_BOUND.sub(spaces, _DAY.sub(spaces, text))))


def _joined(text: str, found: list[Quantity]) -> list[Quantity]:
    """The quantities, with each list, range and hedge made one: "18 or 20" is neither 18 nor 20."""
    bare = undressed(text)
    groups: list[list[Quantity]] = []
    for one, following in zip(found, [*found[1:], None], strict=False):
        if groups and _joins(bare, groups[-1], one, following):
            groups[-1].append(one)
        else:
            groups.append([one])
    return [_merged(text, group) for group in groups]


def _joins(text: str, group: list[Quantity], one: Quantity, following: Quantity | None) -> bool:
    """Whether `one` goes on the list that `group` has begun."""
    last = group[-1]
    if _COMPOUND.match(text, last.end):
        return True
    join = _JOIN.fullmatch(re.sub(" +", " ", text[last.end : one.start]))
    if not join:
        return False
    before, after = text[max(last.start - 20, 0) : last.start], words(text[one.end : one.end + 40])
    if join["or"]:
        # Another unit makes it a conversion: "2 hours or 120 minutes".
        return not join["unit"].strip() or after[:1] in (words(join["unit"]), ())
    if join["range"]:
        return not re.search(r"\b(?:from|add\w*)\b", before, re.IGNORECASE) and not join["unit"].strip()
    goes_on = following is not None and _JOIN.fullmatch(re.sub(" +", " ", text[one.end : following.start]))
    listed = not join["unit"].strip() and (not after or goes_on or len(group) > 1)
    return bool(listed and last.result == one.result) or "between" in before


def _merged(text: str, group: list[Quantity]) -> Quantity:
    """The group as one list; or its first member, if all are the same, as in "1/4 or 25%"."""

    def share(one: Quantity) -> Fraction | str:
        form = one.forms[0]
        return form if isinstance(form, str) else form.amount / (100 if form.percent else 1)

    if len({share(one) for one in group}) == 1:
        return group[0]
    listed = ", ".join(text[one.start : one.end] for one in group)
    return replace(group[0], forms=(listed,), written=listed, end=group[-1].end)
