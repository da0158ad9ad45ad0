"""Finding the numbers and formulas in a statement. Each is taken whole: the 3 of 3√2 is not a number."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from spectral.tasks.grader.latex import boxes
from spectral.tasks.grader.numerals import FIGURES, MODIFIERS, SCALES, Number, number
from spectral.tasks.grader.reply import spaces

LONGEST = 1000
"""Characters in a formula. A longer one is a loop."""
_DELIMITED = re.compile(
    r"\\\(((?:(?!\\\().){1,999}?)\\\)|\\\[((?:(?!\\\[).){1,999}?)\\\]|\$\$([^$]{1,999})\$\$"
    r"|(?<![\\\w])\$(?![\d,.]+ [a-z]{2})([^\s$](?:[^$]{0,999}[^\s$\\])?)\$(?![\d.]*\d)"
)
_MEMBER = r"(?:[-−\d./ ]|[a-z]\b|\\[a-z]+){1,40}"
_TOKEN = re.compile(
    rf"""(?P<tuple> [(\[] {_MEMBER} (?:,(?!\d{{3}}\b){_MEMBER}){{1,9}} [)\]] )
    | (?P<operator> \*\*(?=\d)(?<=\d\*\*) | (?<!\*)\*(?!\*)             # not markdown's bold
        | [-−–+/×÷·^=≈<>≤≥≠±∪] | (?<=[\d)][ ])x(?=[ ][\d($])
        | \\(?:times|div|cdot|approx|pm|[lg]eq?|neq?|cup)(?![a-z])
        | \b(?:plus|minus|times|divided[ ]by|equals|to[ ]the[ ]power[ ]of)\b )
    | (?P<figures> (?:negative[ ])? (?:\\?[$€£])?
        (?<![A-Za-z]{{2}})(?<![A-Z])(?<!\d)                             # not part of a name, such as B12
        {FIGURES} (?::\d+)* (?:[ ]and[ ]a[ ]half)? (?:[ ](?i:{"|".join(SCALES)})\b)?
        (?: [ ]?(?:\\?%|per[ ]?cent\b) | ° | (?:st|nd|rd|th)\b )? )
    | (?P<symbol> \\(?!text|math|boxed|quad|end|begin)[a-zA-Z]+ | [√π∞]
        | (?<![A-Za-z])(?:sqrt|pi|sin|cos|tan|log|ln|root(?:[ ]of|(?=[ ]\d)))(?![A-Za-z]) )
    | (?P<letter> (?<![A-Za-z'’\\]) (?:[A-Za-z]|(?<=\d)[a-cx-z]{{2,3}}) (?![A-Za-z'’]) )
    | (?P<opens> [({{] )
    | (?P<closes> [)}}²³] | !(?=[ ]?[\\=×*/+][ ]?[\w(]) | _(?=[\d{{]) | \b(?:{MODIFIERS})\b )
    | [A-Za-z]+\d*                                                      # a word, which ends a formula
    """,
    re.VERBOSE,
)
_RELATION = re.compile(r"(?P<equals>(?<![<>!])=|\bequals\b)|≈|\\approx|(?P<opens>[({])|(?P<closes>[)}])")
_MATHEMATICAL = re.compile(r"[\d¼-¾⅐-⅞√π∞^+]|\\(?!text|math)[a-z]|\bpi\b")
_LIST = re.compile(r"=.*(?:,\s|\b(?:or|and)\b).*=", re.DOTALL)


@dataclass(frozen=True)
class Quantity:
    """A number or a formula. Two are equal if they are written as the same number or in the same way."""

    forms: tuple[Number | str, ...]
    """The exact value, and any approximations that are given with it."""
    written: str = field(compare=False)
    """The whole equation of which it is the last side."""
    start: int = field(compare=False)
    end: int = field(compare=False)
    result: bool = field(default=False, compare=False)
    """Whether it follows an equals sign."""

    @property
    def plain(self) -> bool:
        """Whether it is given as a number."""
        return any(isinstance(form, Number) for form in self.forms)


def quantities(text: str) -> list[Quantity]:
    """The quantities in a statement, in order. Where there are boxes, only those count."""
    if boxed := boxes(text):
        return [quantity(text, *box, letter_units=False) for box in boxed if text[slice(*box)].strip()]
    spans = [match.span(match.lastindex or 0) for match in _DELIMITED.finditer(text)]
    spans += _bare(_DELIMITED.sub(spaces, text))
    return [
        quantity(text, start, end)
        for start, end in sorted(spans)
        if end - start <= LONGEST and _MATHEMATICAL.search(text, start, end)
    ]


def quantity(text: str, start: int, end: int, *, letter_units: bool = True) -> Quantity:
    """What the formula from `start` to `end` comes to: the last side, if it is an equation."""
    written = text[start:end]
    sides = [[(start, end)]] if len(written) > LONGEST or _LIST.search(written) else _sides(text, start, end)
    # In "18 = 9 × 2" the reason follows the answer.
    reversed_ = (
        len(sides) == 2 and number(text[slice(*sides[0][0])]) and not number(text[slice(*sides[1][0])])
    )
    spans = sides[0] if reversed_ else sides[-1]
    if len(spans) > 1 and not _MATHEMATICAL.search(text, *spans[0]):
        spans = spans[1:]
    forms = tuple(number(text[a:b], letter_units=letter_units) or text[a:b].strip() for a, b in spans)
    last = text[spans[0][0] : spans[-1][1]]
    first = spans[0][0] + len(last) - len(last.lstrip(" \n$€£"))
    result = len(sides) > 1 or text[max(start - 9, 0) : start].rstrip(" *$\\").endswith("=")
    return Quantity(forms, written, first, max(first, spans[0][0] + len(last.rstrip())), result)


def _sides(text: str, start: int, end: int) -> list[list[tuple[int, int]]]:
    """The spans between equals signs outside brackets, each split again at "approximately"."""
    sides: list[list[tuple[int, int]]] = [[]]
    depth = 0
    for match in _RELATION.finditer(text, start, end):
        if match["opens"] or match["closes"]:
            depth += 1 if match["opens"] else -1
        elif depth <= 0:
            sides[-1].append((start, match.start()))
            start = match.end()
            if match["equals"]:
                sides.append([])
    sides[-1].append((start, end))
    return sides


def _bare(text: str) -> Iterator[tuple[int, int]]:
    """The spans of formulas that are written without delimiters."""
    run: list[re.Match[str]] = []
    for token in _TOKEN.finditer(text):
        if run and not _continues(run[-1], token, text[run[-1].end() : token.start()]):
            yield from _trimmed(run)
            run = []
        if token.lastgroup:
            run.append(token)
    yield from _trimmed(run)


def _continues(last: re.Match[str], token: re.Match[str], gap: str) -> bool:
    kinds = {last.lastgroup, token.lastgroup}
    if token.lastgroup is None or gap.strip(" *$" if "operator" in kinds else " "):
        return False
    # In "then -3" and "18 - the total" the dash is no subtraction.
    signed = token[0] in "-−–" and token.string[token.end() : token.end() + 1].isdigit()
    if gap and signed and last.lastgroup == "letter":
        return False
    inside = last.lastgroup == "opens" or token.lastgroup == "closes"
    return not gap or inside or bool(kinds & {"operator", "symbol"})


def _trimmed(run: list[re.Match[str]]) -> Iterator[tuple[int, int]]:
    """The run without the operators and brackets at its ends that belong to the sentence."""
    if not run or run[-1].end() - run[0].start() > LONGEST:
        return
    while run:
        first, last = run[0], run[-1]
        depth = sum((token[0] in ("(", "{")) - (token[0] in (")", "}")) for token in run)
        signed = first[0] in ("-", "−", "–", "±") and len(run) > 1 and run[1].start() == first.end()
        signed = signed or (first[0] == "minus" and first.string.endswith("is ", 0, first.start()))
        if last.lastgroup in ("operator", "opens") or (depth < 0 and last.lastgroup == "closes"):
            run = run[:-1]
        elif (first.lastgroup in ("operator", "closes") and not signed) or (depth > 0 and first[0] in "({"):
            run = run[1:]
        elif len(run) == 3 and first[0] in "({" and last[0] in ")}":
            run = run[1:-1]
        else:
            yield first.start(), last.end()
            return
