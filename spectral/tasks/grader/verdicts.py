"""Reading answers that are yes or no."""

import re
from collections.abc import Sequence
from itertools import pairwise

from spectral.tasks.grader.latex import undressed
from spectral.tasks.grader.locating import CONCLUSION, Answer
from spectral.tasks.grader.picking import leading, settled, shifted
from spectral.tasks.grader.reply import spaces
from spectral.tasks.grader.statements import Statement

_TRUTH = {"yes": "yes", "true": "yes", "valid": "yes", "no": "no", "false": "no", "invalid": "no"}
_DENIALS = ("no", "false", "invalid", "implausible")
# "No" also opens noun phrases ("no cats are dogs"), so it counts only where nothing is attached to it.
_YES_NO = re.compile(
    r"(?P<denied>\bnot |n['’]t )?(?:necessarily )?\b(?P<word>yes|true|false"
    r"|no(?!-\w| (?!(?:it|they|he|she|you|I|because|since|we|or|the|this|that)\b)\w))\b",
    re.IGNORECASE,
)
# "It follows that ..." may introduce some other conclusion, so only the bare verdict is a yes.
_FOLLOWS = re.compile(
    r"(?P<denied>\bnot |n['’]t )(?:necessarily |logically )?(?:follow|valid|plausible)\b"
    r"|\b(?:follows|does follow)\b(?! \w)|\b(?P<word>(?:in)?valid|(?:im)?plausible)\b",
    re.IGNORECASE,
)
_UNASSERTED = re.compile(
    r"(?:\bif|\bwhether|(?:not|n['’]t) (?:think|believe|say))\b[^,]*|\btrue that .{1,200}? but\b", re.I
)


def truth_of(accepted: str) -> str | None:
    """The "yes" or "no" that an accepted answer is."""
    return _TRUTH.get(undressed(accepted).strip(" .").lower())


def _verdicts(text: str, pattern: re.Pattern[str]) -> list[Answer]:
    found = []
    for match in pattern.finditer(text):
        affirms = (match["word"] or "").lower() not in _DENIALS
        found.append(Answer("yes" if affirms != bool(match["denied"]) else "no", *match.span()))
    return found


class Verdicts:
    """A `Reader` of yes or no, true or false, and valid or invalid."""

    def opening(self, statement: Statement) -> Answer | None:
        """A verdict that comes first, unless it begins a Boolean expression."""
        text = undressed(statement.text)
        found = leading(text, _verdicts(text, _YES_NO))
        if found is None or re.match(r"\s*(?:and|or|=)\s", text[found.end :]):
            return None
        return shifted(found, statement)

    def marked(self, statement: Statement) -> Answer | None:
        """The verdict that leads."""
        text = undressed(statement.text)
        found = leading(text, _verdicts(text, _YES_NO)) or leading(text, _verdicts(text, _FOLLOWS))
        return found and shifted(found, statement)

    def in_prose(self, said: Sequence[Statement]) -> Answer | None:
        """A yes or a no; failing those, whether the conclusion is said to follow."""
        concludes = said and CONCLUSION.match(said[-1].text)
        if concludes and (closing := _verdict(said[-1], _YES_NO) or _verdict(said[-1], _FOLLOWS)):
            return closing
        # "It is true that ... But" concedes a premise.
        rebutted = {s for s, following in pairwise(said) if re.match("But|However", following.text)}
        said = [s for s in said if s not in rebutted or "true that" not in s.text]
        return settled(said, lambda s: _verdict(s, _YES_NO)) or settled(said, lambda s: _verdict(s, _FOLLOWS))

    def agrees(self, answer: Answer, accepted: Sequence[str]) -> bool:
        """Whether it is an accepted verdict."""
        return answer.value in [truth_of(one) for one in accepted]


def _verdict(statement: Statement, pattern: re.Pattern[str]) -> Answer | None:
    """The verdict that a statement gives. A supposition gives none, and nor does a hedge."""
    text = undressed(statement.text)
    text = _UNASSERTED.sub(spaces, text).replace("evaluates to", "=".ljust(len("evaluates to")))
    found = _verdicts(text, pattern)
    if "=" in text:
        found = [one for one in found if one.start > text.rindex("=")]
    if not found or (
        len({one.value for one in found}) > 1 and re.search(r"\b(?:or|maybe|and)\b", text, re.I)
    ):
        return None
    return shifted(found[-1] if CONCLUSION.match(text) else found[0], statement)
