"""The paper's curve for the cascade, ρ = A·exp(−distance/τ), and its fit (App. D.2)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_GRID = np.linspace(-1, 1, 101)


@dataclass(frozen=True)
class Exponential:
    """ρ as a function of the distance between two layers."""

    amplitude: float
    rate: float
    """1/τ, which stays finite where ρ does not fall."""

    def __call__(self, distance: np.ndarray) -> np.ndarray:
        return self.amplitude * np.exp(-self.rate * distance)


def fit_exponential(distance: np.ndarray, rho: np.ndarray) -> Exponential:
    """Nonlinear least squares (App. D.2). The amplitude is linear, so only the rate is searched for."""
    apart, group, count = np.unique(distance, return_inverse=True, return_counts=True)
    if len(apart) < 2 or np.isnan(rho).any():
        return Exponential(math.nan, math.nan)
    total = np.bincount(group, rho)
    centre, reach = 10 / apart[-1], 15 / apart[-1]
    for _ in range(5):
        rates = centre + reach * _GRID
        curves = np.exp(-rates[:, None] * apart)
        amplitudes = curves @ total / (curves**2 @ count)
        best = np.argmax(amplitudes * (curves @ total))
        centre, reach = rates[best], reach * (_GRID[1] - _GRID[0])
    return Exponential(float(amplitudes[best]), float(centre))


def length_of(rate: float) -> float:
    """τ, which is infinite where ρ does not fall."""
    return math.inf if rate <= 0 else 1 / rate


def fitted_tau(distance: np.ndarray, rho: np.ndarray) -> float:
    """τ of the curve that fits best."""
    return length_of(fit_exponential(distance, rho).rate)


def tau_error(distance: np.ndarray, rho: np.ndarray, curve: Exponential, unseen: Sequence[int]) -> float:
    """The least-squares standard error of τ. Pairs at `unseen` distances are taken to lie on the curve."""
    every = np.concatenate([distance, unseen])
    jacobian = np.column_stack([curve(every) / curve.amplitude, curve(every) * every * curve.rate**2])
    variance = np.square(rho - curve(distance)).sum() / (len(every) - 2)
    return math.sqrt(variance * np.linalg.inv(jacobian.T @ jacobian)[1, 1])
