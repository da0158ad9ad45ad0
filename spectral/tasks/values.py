"""Finding numbers, choices and yes or no in one statement, without regard to which of them is right."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction

from spectral.tasks.statements import words

_SMALL = (
    "zero one two three four five six seven eight nine ten "
    "eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBER_WORDS = dict(zip(f"{_SMALL} {_TENS}".split(), [*range(20), *range(20, 100, 10)], strict=True))
_LONGEST_NUMBER = 1000
"""Digits. A longer run is a loop, not a number."""
_TRUTH = {"yes": "yes", "true": "yes", "no": "no", "false": "no"}

_NUMBER = re.compile(
    r"""
    (?P<sign>(?<![\w)\]}%.\-−])[-−]\\?\$?)?                     # after an operand it is a subtraction
    (?: \\[dt]?frac\{(?P<top>-?\d{1,30})\}\{(?P<bottom>\d{1,30})\}
      | (?<![\w^])(?<!\d\.)
        (?P<digits>\d{1,3}(?:(?:,|\{,\}|,\\!|\\,)\d{3})+(?!\d)(?:\.\d+)? | \d+(?:\.\d+)? | \.\d+)
        (?: /(?P<over>\d{1,30})(?![\d.,]?\d)
          | (?:[eE]|[ ]?(?:[x×*]|\\times)[ ]?10\^[{(]?)(?P<power>[-−+]?\d{1,3})(?!\d)[})]?
          | [ ]?[x×*][ ]?10(?P<raised>⁻?[⁰¹²³⁴-⁹]{1,3})
        )?
    )""",
    re.VERBOSE,
)
_SPELT = re.compile(
    rf"\b(?:(?P<tens>\w{{3,5}}ty)[- ])?(?P<word>{'|'.join(NUMBER_WORDS)})\b"
    r"(?! (?:of|by|at|hundred|thousand)\b)",
    re.IGNORECASE,
)
_LETTER = re.compile(
    r"(?<![\w)])\((?P<a>[A-Ea-e])\)|(?i:\b(?:option|choice) )(?P<b>[A-E])\b"
    r"|(?<![\w'’°.-])(?P<c>[B-E](?![\w'’-]|\.\w)|A(?![\w'’-]|\.\w| (?!is\b|because\b|since\b)\w))"
    r"|^[\s*:]{0,8}(?P<d>[a-e])(?=\)|[.\s*]{0,8}$)"
)
# "No" also opens noun phrases ("no cats are dogs"), so it counts only where nothing is attached to it.
_YES_NO = re.compile(
    r"\byes\b|\b(?:not |n't )?(?:true|false)\b|\bno\b(?![ -](?!(?:it|they|because|since|we)\b)\w)",
    re.IGNORECASE,
)
# "It follows that ..." may introduce some other conclusion, so only the bare verdict is a yes.
_FOLLOWS = re.compile(
    r"(?P<no>\b(?:does not|doesn['’]t) (?:necessarily |logically )?follow\b)"
    r"|\b(?:follows|does follow)\b(?! \w)",
    re.IGNORECASE,
)
_OPTIONS = re.compile(r"(?<![\w)])\(?([A-E])[.)] ([^\n(]{1,80}?)(?=\s{1,4}\(?[B-E][.)] |\n|$)")
_PREMISE = re.compile(r"(?:since|because|given|as)\b", re.IGNORECASE)
_NEGATION = re.compile(r"\b(?:not|cannot|neither|nor)\b|n['’]t\b", re.IGNORECASE)


@dataclass(frozen=True)
class Value:
    value: Fraction | int | str
    start: int
    end: int


Finder = Callable[[str], list[Value]]


def numerals(text: str) -> list[Value]:
    found = []
    for match in _NUMBER.finditer(text):
        digits = re.sub(r"[^\d.-]", "", match["top"] or match["digits"])
        power = unicodedata.normalize("NFKC", match["power"] or match["raised"] or "0").replace("−", "-")
        divisor = int(match["bottom"] or match["over"] or 1)
        if divisor and len(digits) <= _LONGEST_NUMBER:
            value = Fraction(f"{digits}e{power}") / divisor
            found.append(Value(-value if match["sign"] else value, *match.span()))
    return found


def spelt_numbers(text: str) -> list[Value]:
    """Numbers below a hundred that are written in words."""
    return [
        Value(
            NUMBER_WORDS.get((m["tens"] or "").casefold(), 0) + NUMBER_WORDS[m["word"].casefold()], *m.span()
        )
        for m in _SPELT.finditer(text)
        if m["word"].casefold() in NUMBER_WORDS
    ]


def yes_or_no(text: str) -> list[Value]:
    found = []
    for match in _YES_NO.finditer(text):
        *negation, word = words(match[0])
        if word in _TRUTH:
            found.append(Value("yes" if (_TRUTH[word] == "yes") != bool(negation) else "no", *match.span()))
    return found


def follows_or_not(text: str) -> list[Value]:
    return [Value("no" if match["no"] else "yes", *match.span()) for match in _FOLLOWS.finditer(text)]


def options_in(prompt: str) -> dict[str, str]:
    """The letter of each option that a prompt offers, by the option's text."""
    return {text.strip(" .,;?").casefold(): letter for letter, text in _OPTIONS.findall(prompt)[-5:]}


def choices(text: str, options: Mapping[str, str]) -> list[Value]:
    """The one option that a statement picks, by letter or by name. Naming several picks none."""
    # In "Since Ann has the cat, Ben has the dog" only the last clause picks.
    if _PREMISE.match(text):
        text = (text.rpartition(",")[2]).rjust(len(text))
    found = [Value(m[m.lastindex or 0].upper(), *m.span()) for m in _LETTER.finditer(text)]
    if not found:
        found = [
            Value(letter, *match.span())
            for name, letter in options.items()
            for match in re.finditer(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.IGNORECASE)
            if name
        ]
    # A reason may mention other options: "Ann, because Ben is younger".
    reason = re.search(r"(?<=\w)[,)]{0,2} (?:because|since|not|as)\b(?<!is not)(?<!does not)", text)
    if reason and (before := [value for value in found if value.end <= reason.end() - 2]):
        found, text = before, text[: reason.start()]
    if len({value.value for value in found}) > 1 or _NEGATION.search(text.rpartition(", ")[2]):
        return []
    return found[:1]
