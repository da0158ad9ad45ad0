"""Whether a quantity is the accepted one. Plain numbers are settled here, and the rest by `algebra`."""

import re
from fractions import Fraction

from spectral.tasks.grader import algebra
from spectral.tasks.grader.formulas import Quantity, quantity
from spectral.tasks.grader.latex import undressed
from spectral.tasks.grader.numerals import Number, number
from spectral.tasks.grader.statements import ORDERED

_ARITHMETIC = re.compile(
    r"(?:[-−–+*/×÷·x\d\s.,:(){}$%]|\\(?:times|div|cdot|frac)|plus|minus|times|divided by)*"
)
_VARIABLE = re.compile(r"(?<![\\A-Za-z])(?!sqrt|pi|sin|cos|tan|log|ln)[A-Za-z]|[<>≤≥≠]|, ")
_FORMULA = re.compile(
    r"(?:[-−+*/^=<>≤≥()\[\],.!|\d\s√π∞²³]|sqrt|pi|sin|cos|tan|log|ln|[a-z](?![a-z])|(?<=\d)[a-cx-z]{2})+"
)
_TOLERANCE = 1e-6
"""Relative, and only where the accepted answer is not a whole number."""


def is_amount(accepted: str) -> bool:
    """Whether an accepted answer is a number or a formula. Dates, scores and "48 Hours" are text."""
    bare = undressed(accepted).strip()
    if number(accepted, letter_units=False):
        return "\\" in accepted or not re.search(r"\d (?![a-z]+illion|thousand|percent)[A-Za-z]", bare)
    if re.search(r"\\[a-zA-Z{]|\^|^\d+_\{?\d", bare):
        return True
    is_formula = _FORMULA.fullmatch(bare) and re.search(r"\d|[π∞]|[a-z] ?[-+=/] ?[a-z]|^[a-z]$", bare)
    return bool(is_formula) and not re.fullmatch(r"[\d\s/.-]+|\d+0s", bare)


def is_working(found: Quantity) -> bool:
    """Whether it is a sum that has yet to be done."""
    form = found.forms[-1]
    return isinstance(form, str) and ", " not in form and _ARITHMETIC.fullmatch(form) is not None


def tight(formula: str) -> str:
    """A formula without spaces or dressing."""
    return "".join(undressed(formula).split()).replace("×", "*").replace("\\dfrac", "\\frac")


def same(found: Quantity, accepted: str, prompt: str) -> bool:
    """Whether what was found in a response to the prompt is the accepted answer."""
    wanted = number(accepted, letter_units=False)
    # "5" will do for "x = 5", but "y = 5" will not.
    if re.match(r"\W*[a-zA-Z] ?=", accepted) and "=" not in found.written:
        value = quantity(accepted, 0, len(accepted), letter_units=False).forms[0]
        wanted = value if isinstance(value, Number) else None
    if wanted is not None:
        return any(
            _same_number(form, wanted, prompt)
            if isinstance(form, Number)
            else _is_constant(form) and _same_formula(form, accepted, prompt)
            for form in found.forms
        )
    exact = found.written if "=" in accepted else found.forms[0]
    if isinstance(exact, str):
        return _same_formula(exact, accepted, prompt)
    # "4s" was read as four seconds, and may be the product that is wanted.
    if tight(found.written.rpartition("=")[2]) == tight(accepted):
        return True
    # As a ratio, since math-verify rounds decimals to six places.
    return algebra.equal(accepted, f"\\frac{{{exact.amount.numerator}}}{{{exact.amount.denominator}}}")


def _same_number(found: Number, wanted: Number, prompt: str) -> bool:
    """A percentage may also be given as a share, and the question may ask for millions."""
    pairs = [(found.amount, wanted.amount)]
    if found.percent != wanted.percent:
        pairs.append((found.amount / 100 if found.percent else found.amount * 100, wanted.amount))
    if bool(found.scale) != bool(wanted.scale) and (found.scale or wanted.scale) in prompt:
        pairs.append((found.figure, wanted.figure))
    return any(_close(*pair) for pair in pairs)


def _close(found: Fraction, wanted: Fraction) -> bool:
    # However large the sum, a cent is a difference.
    allowed = 0 if wanted.denominator == 1 else _TOLERANCE * min(abs(wanted), Fraction(1000))
    return abs(found - wanted) <= allowed


def _is_constant(formula: str) -> bool:
    """Whether a formula may equal a number: it has no unknown, and is no list or sum yet to be done."""
    return not _ARITHMETIC.fullmatch(formula) and not _VARIABLE.search(undressed(formula))


def _same_formula(formula: str, accepted: str, prompt: str) -> bool:
    if tight(formula) == tight(accepted):
        return True
    # math-verify drops the base of 52_8.
    if re.search(r"\d_", formula + accepted):
        return re.sub("[{}]", "", tight(formula)) == re.sub("[{}]", "", tight(accepted))
    # The question's own expression equals its answer, and does not answer it.
    if tight(formula) in tight(prompt) and not number(formula):
        return False
    if ORDERED.search(prompt) and re.match(r"[^(\[{]*, ", accepted):
        formula, accepted = f"({formula.strip('()[]')})", f"({accepted})"
    return algebra.equal(accepted, formula)
