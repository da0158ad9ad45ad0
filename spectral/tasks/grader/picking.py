"""What options and verdicts share: which of several mentions is the pick."""

import re
from collections.abc import Callable, Sequence

from spectral.tasks.grader.locating import CONCLUSION, Answer, argues, before_afterword, in_bold
from spectral.tasks.grader.statements import Statement, words

_LEAD_IN = re.compile(
    r"(?:[\W_]|(?:the|option|choice|letter|therefore|clearly|likely|most|either|both)\b)*", re.I
)
_ALSO = re.compile(
    r"|[\W_]*?(?:[,/&]|\b(?:or|and|maybe|perhaps|possibly)\b)(?:[\W_]|or\b|maybe|perhaps|possibly|the\b)*"
)
ENDORSES = re.compile(r"(?<!not )\b(?:correct|best|I (?:choose|pick|select)|go with)\b|[✓✔✅]", re.IGNORECASE)
_TENTATIVE = re.compile(r"\b(?:could|might|may|maybe|perhaps|possibly)\b", re.IGNORECASE)


def shifted(found: Answer, statement: Statement) -> Answer:
    """What was found in a statement, at the response's own offsets."""
    return Answer(found.value, statement.start + found.start, statement.start + found.end)


def leading(text: str, found: list[Answer]) -> Answer | None:
    """The pick that the text opens with. It picks nothing if another is offered with it."""
    if not found or not _LEAD_IN.fullmatch(text, 0, found[0].start):
        return None
    last = found[0]
    for other in found[1:]:
        if other.value != last.value:
            hedged = _ALSO.fullmatch(text, last.end, other.start)
            discussed = re.match(r"\W*(?:is|are|was|would|does)\b", text[other.end :])
            return Answer(None, found[0].start, other.end) if hedged and not discussed else found[0]
        last = other
    return found[0]


def settled(said: Sequence[Statement], pick: Callable[[Statement], Answer | None]) -> Answer | None:
    """The pick that is endorsed or in bold; or else the first, unless the response argues its way to one."""
    picks = {statement: found for statement in said if (found := pick(statement))}
    if not picks:
        return None
    first = next(iter(picks))
    kept = [statement for statement in before_afterword(said, first) if statement in picks]
    if len({picks[s].value for s in kept}) > 1 and all(_TENTATIVE.search(s.text) for s in kept):
        return None
    if CONCLUSION.match(kept[-1].text):
        return picks[kept[-1]]
    for stressed in (lambda s: ENDORSES.search(s.text), lambda s: in_bold(s, picks[s])):
        if chosen := [statement for statement in kept if stressed(statement)]:
            return picks[chosen[0] if len({picks[s].value for s in chosen}) == 1 else chosen[-1]]
    argued = any(map(argues, said))
    if first is said[0] and not argued:
        return picks[first]
    # What is mentioned in working that breaks off has not been picked.
    last = picks[kept[-1]]
    after = said[-1].text[max(last.end - said[-1].start, 0) :]
    return last if after.rstrip('*"').endswith((".", "!")) or len(words(after)) < 2 or len(said) < 3 else None
