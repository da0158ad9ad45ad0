"""An estimate with its 95% interval, and the small-sample intervals that the findings share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

TAIL = 0.025
"""The chance on each side of an interval."""


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval, over `n` independent units."""

    value: float
    low: float = math.nan
    high: float = math.nan
    n: int = 0
    unit: str = ""
    """What `n` counts, in the plural, such as task types, problems, seeds or models."""
    df: float = math.inf
    reason: str = ""
    """Why there is no interval, where there is none."""

    @property
    def has_interval(self) -> bool:
        """Whether the value and both ends are known."""
        return not (math.isnan(self.value) or math.isnan(self.low) or math.isnan(self.high))

    @property
    def ends(self) -> list[float] | None:
        """The interval, as JSON has it: None where there is none."""
        return [self.low, self.high] if self.has_interval else None

    def mapped(self, rising: Callable[[float], float]) -> "Estimate":
        """On another scale, which keeps the order of values."""
        value, low, high = (float(rising(x)) for x in (self.value, self.low, self.high))
        return replace(self, value=value, low=low, high=high)

    def nonnegative(self) -> "Estimate":
        """For a range or a spread, whose interval cannot reach below zero."""
        return replace(self, low=float(np.maximum(self.low, 0)))


def t_interval(value: float, error: float, df: float, n: int, unit: str) -> Estimate:
    """Student's interval, from a standard error."""
    if not error > 1e-13 * abs(value):  # Equal values still scatter by round-off about their mean.
        return Estimate(
            float(value), n=n, unit=unit, reason=f"the {unit} do not vary, so there is no interval"
        )
    half = float(stdtrit(min(df, 1e9), 1 - TAIL) * error)
    return Estimate(float(value), float(value) - half, float(value) + half, n, unit, float(df))


def too_few(n: int, unit: str, value: float = math.nan) -> Estimate:
    """An estimate with no interval, for want of units."""
    return Estimate(float(value), n=n, unit=unit, reason=f"too few {unit} ({n}) for an interval")


def _finite(values: ArrayLike) -> np.ndarray:
    array = np.asarray(values, dtype=float)
    return array[np.isfinite(array)]


def finite_mean(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    """The mean of the finite values; NaN, without a warning, where there are none."""
    finite = np.isfinite(values)
    count = finite.sum(axis)
    return np.where(finite, values, 0).sum(axis, dtype=float) / np.where(count > 0, count, np.nan)


def mean(values: ArrayLike, unit: str) -> Estimate:
    """The mean of the finite values, one for each independent unit."""
    x = _finite(values)
    if len(x) < 2:
        return too_few(len(x), unit, x[0] if len(x) else math.nan)
    return t_interval(x.mean(), x.std(ddof=1) / math.sqrt(len(x)), len(x) - 1, len(x), unit)


def welch(first: ArrayLike, second: ArrayLike, unit: str) -> Estimate:
    """The mean of `first` less the mean of `second`, without assuming equal variances."""
    a, b = _finite(first), _finite(second)
    n = len(a) + len(b)
    if min(len(a), len(b)) < 2:
        value = float(a.mean() - b.mean()) if len(a) and len(b) else math.nan
        return Estimate(
            value, n=n, unit=unit, reason=f"too few {unit} ({len(a)} against {len(b)}) for an interval"
        )
    u, v = a.var(ddof=1) / len(a), b.var(ddof=1) / len(b)
    df = (u + v) ** 2 / (u**2 / (len(a) - 1) + v**2 / (len(b) - 1)) if u + v > 0 else math.nan
    return t_interval(a.mean() - b.mean(), math.sqrt(u + v), df, n, unit)


@dataclass(frozen=True)
class Line:
    """A fitted straight line."""

    slope: Estimate
    intercept: float
    r2: float


def line(x: ArrayLike, y: ArrayLike, unit: str) -> Line:
    """Ordinary least squares of `y` on `x`, over the points where both are finite."""
    points = np.column_stack([np.asarray(x, dtype=float), np.asarray(y, dtype=float)])
    points = points[np.isfinite(points).all(1)]
    n = len(points)
    if n < 2 or np.ptp(points[:, 0]) == 0:
        return Line(
            Estimate(math.nan, n=n, unit=unit, reason=f"too few distinct {unit} for a line"),
            math.nan,
            math.nan,
        )
    centre = points.mean(0)
    dx, dy = (points - centre).T
    slope = dx @ dy / (dx @ dx)
    residual = ((dy - slope * dx) ** 2).sum()
    if n == 2:
        estimate = too_few(n, unit, slope)
    else:
        estimate = t_interval(slope, math.sqrt(residual / (n - 2) / (dx @ dx)), n - 2, n, unit)
    return Line(
        estimate, float(centre[1] - slope * centre[0]), float(1 - residual / (dy @ dy)) if dy.any() else 1.0
    )


def jackknife(
    statistic: Callable[[np.ndarray], float], units: np.ndarray | Sequence[float], unit: str
) -> Estimate:
    """An interval for any smooth statistic of independent units, which lie along the first axis."""
    data = np.asarray(units)
    n = len(data)
    if n < 3:
        return too_few(n, unit, statistic(data) if n else math.nan)
    value = statistic(data)
    without = np.array([statistic(np.delete(data, at, axis=0)) for at in range(n)])
    if not np.isfinite([value, *without]).all():
        return Estimate(
            float(value), n=n, unit=unit, reason=f"the statistic is undefined on some of the {unit}"
        )
    return t_interval(value, math.sqrt((n - 1) * without.var()), n - 1, n, unit)
