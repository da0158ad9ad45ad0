"""The papers' printed numbers, each with the rounding that its digits imply."""

import tomllib
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cache
from importlib.resources import files
from typing import Any, Self

import numpy as np

from spectral.analysis.estimate import Estimate


class Printed(float):
    """A number that remembers how it was printed: `Printed("0.60")` stands for 0.595 to 0.605."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = str(text)
        return number

    def __str__(self) -> str:
        return self.text


def rounding(number: float) -> float:
    """Half a unit in the last printed place; zero for a number that is exact."""
    return 0.5 * 10.0 ** int(Decimal(number.text).as_tuple().exponent) if isinstance(number, Printed) else 0.0


@cache
def paper(name: str) -> dict[str, Any]:
    """`fixtures/papers/<name>.toml`. Decimals are `Printed`; integers are exact."""
    text = (files("spectral.fixtures") / "papers" / f"{name}.toml").read_text(encoding="utf-8")
    return tomllib.loads(text, parse_float=Printed)


def recompute(formula: Callable[[np.ndarray], float], inputs: Sequence[float]) -> Estimate:
    """`formula` of printed inputs, with the range that their rounding allows (to first order)."""
    values = np.array(inputs, dtype=float)
    value = float(formula(values))
    nudges = np.diag([rounding(number) for number in inputs])
    slack = sum(
        max(abs(float(formula(values + sign * nudge)) - value) for sign in (1, -1))
        for nudge in nudges
        if nudge.any()
    )
    return Estimate(value, value - slack, value + slack, len(inputs), "printed numbers")
