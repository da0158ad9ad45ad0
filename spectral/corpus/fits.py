"""Curves through a corpus's singular values (Spectral Depth Theory §3.1)."""

from dataclasses import dataclass

import numpy as np

from spectral.analysis.estimate import line
from spectral.engine.fit import fit_spectrum, participation_ratio


@dataclass(frozen=True, eq=False)
class Curve:
    """A least-squares line through ln S: `decay` is minus its slope, and `fitted` its value for each S."""

    decay: float
    r2: float
    fitted: np.ndarray

    @property
    def ratio(self) -> float:
        """λ, for an exponential."""
        return float(np.exp(-self.decay))


def exponential(values: np.ndarray) -> Curve:
    """S[n] ≈ c·exp(−decay·n)."""
    index = np.arange(len(values))
    if np.allclose(values, values[0], rtol=1e-12, atol=0):
        return Curve(0.0, 1.0, values)
    fit = line(index, np.log(values), "values")
    return Curve(-fit.slope.value, fit.r2, np.exp(fit.intercept + fit.slope.value * index))


def power_law(values: np.ndarray) -> Curve:
    """S[n] ≈ c·(n + 1)^−decay, by the engine's fit."""
    fit = fit_spectrum(values)
    shape = np.arange(1, len(values) + 1) ** -float(fit.alpha)
    return Curve(float(fit.alpha), float(fit.r2), shape * np.exp(np.log(values / shape).mean()))


def participation(values: np.ndarray) -> float:
    """(Σσ)²/Σσ²: how many of the singular values matter."""
    return float(participation_ratio(values))
