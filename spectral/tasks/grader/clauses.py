"""What a statement asserts, apart from what it denies, concedes or adds."""

import re
from collections.abc import Callable

from spectral.tasks.grader.reply import blank, spaces

NEGATION = re.compile(
    r"(?<![\w-])(?:not(?! only)|cannot|neither|nor|never)\b|n['’]t\b|\bNOT\b|^\W*(?:Not|Neither)\b"
)
_REJECTION = re.compile(
    rf"{NEGATION.pattern}|\b(?:is|are) (?:wrong|incorrect|ruled out|eliminated|(?:\w+ )?mistaken for"
    r"|a (?:\w+ )?(?:misconception|distractor|trap))\b|\bwould (?:only )?be (?:correct|right) (?:only )?if\b"
)
_QUOTED = re.compile(r"\"[^\"]{1,80}\"|“[^”]{1,80}”")
_CONTRAST = re.compile(
    r"(?:(?:[,;(—–]|\band|\bbut| -) ?not(?! only)|\b(?:rather than|instead of|as opposed to|[Uu]nlike"
    r"|confused with|except|rul(?:es?|ing) out|eliminat(?:es?|ing)))\b(?:[^,;()=]|,(?=\d)|\(\w\)){0,80}"
)
_COMPARISON = re.compile(r"(?<!more )(?<!less )(?<!other )\bthan\b(?:[^,;()=]|,(?=\d)){0,80}")
_CLAUSE = re.compile(r"(?:(?!,\s|[;:—]|\s(?:but|so|because|since|and (?:so|the|it))\s).)+", re.DOTALL)
_CONCESSION = re.compile(
    r"\W*(?:although|though|while|whereas|despite|since|because|given|between)\b", re.IGNORECASE
)
_BUT = re.compile(r"[,;]? (?:but|however|yet)\b")
BELIEF = re.compile(
    r"\b(?:(?:many|some|people|you|often|commonly)\b.{0,20}\b(?:think|thought|believe|assume|guess|say|expect)"
    r"|initially|originally|formerly|at first|tempting|used to)",
    re.IGNORECASE,
)
"""Words that report what was once or is often thought."""
_ADDITION = re.compile(
    r"[,;(]? ?\b(?:although|though|whereas|because|since|followed by|compared (?:to|with)|despite)\b"
    r"|[,;] (?:while|but|however|as)\b| but\b|, (?:which|who|where)\b(?![^,]{0,200},\s(?:is|was|are|were)\b)"
)


def asserted(text: str, holds: Callable[[str], object], *, negative: bool = False, ranks: bool = True) -> str:
    """The text with only its main claim left.

    `holds` says whether a part has anything in it that could be an answer. A `negative` question, such as
    "Which is not a metal?", is rightly answered by a denial. With `ranks`, "X is older than Y" picks X.
    """
    text = _CONTRAST.sub(spaces, text)
    if ranks:
        text = _COMPARISON.sub(spaces, text)
    if not negative:
        text = _CLAUSE.sub(_unless_denied, text)
    if _CONCESSION.match(text) and ", " in text:
        commas = [comma.start() for comma in re.finditer(", ", text)][-9:]
        text = blank(text, 0, next((at for at in reversed(commas) if holds(text[at:])), len(text)))
    if (but := _BUT.search(text)) and BELIEF.search(text, 0, but.start()):
        text = blank(text, 0, but.end())
    addition = _ADDITION.search(text)
    # ", which is 13 - 10 = 3" goes on with the working.
    works_on = addition and "which" in addition[0] and "=" in text[addition.end() :]
    if addition and not works_on and holds(text[: addition.start()]):
        text = blank(text, addition.start(), len(text))
    return text


def _unless_denied(clause: re.Match[str]) -> str:
    """A negation in a title denies nothing, and nor one that describes a result: "= 16 that don't fit"."""
    denial = _REJECTION.search(_QUOTED.sub(spaces, clause[0]))
    if denial is None:
        return clause[0]
    describes = "=" in clause[0] and re.search(r"=|\b(?:that|who|which)\b", clause[0][: denial.start()])
    return clause[0] if describes else spaces(clause)
