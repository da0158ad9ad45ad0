"""How the correlation of ∇α between two layers falls with their distance (G §4.5, App. D)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations

import numpy as np

from spectral.analysis.estimate import Estimate, jackknife, line, mean, welch
from spectral.analysis.steps import gradient
from spectral.evidence.format import Run
from spectral.findings.dynamics.generations import UNIT, generations

_TARGETS = np.array([0, 9, 18, 27, 35]) / 35
_FEWEST_TOKENS = 10
_GRID = np.linspace(-1, 1, 101)


def target_layers(layers: int) -> np.ndarray:
    """The paper's layers 0, 9, 18, 27 and 35 of 36, at the same relative places."""
    return np.unique(np.round(_TARGETS * (layers - 1)).astype(int))


@dataclass(frozen=True)
class Pairs:
    rho: np.ndarray
    """(generations, pairs). A generation too short to give every pair a correlation is all NaN."""
    distance: np.ndarray
    distant: np.ndarray
    """The pairs at least about half the model apart: 17 or more of 36 layers, among the paper's five."""
    reasoning: np.ndarray

    @property
    def usable(self) -> np.ndarray:
        return self.rho[np.isfinite(self.rho).all(1)]

    @property
    def average(self) -> np.ndarray:
        """Each pair's ρ, over the generations."""
        return self.usable.mean(0) if len(self.usable) else np.full(len(self.distance), np.nan)

    def mean_rho(self, chosen: np.ndarray) -> np.ndarray:
        """For each generation."""
        return self.rho[:, chosen].mean(1) if chosen.any() else np.full(len(self.rho), np.nan)


def _correlations(changes: np.ndarray) -> np.ndarray:
    """Pearson's, over the tokens where both layers have a value: (layers, tokens) -> (layers, layers)."""
    known = np.isfinite(changes).astype(float)
    x = np.nan_to_num(changes)
    count, total = known @ known.T, x @ known.T
    with np.errstate(invalid="ignore", divide="ignore"):
        spread = (x * x) @ known.T - total**2 / count
        rho = (x @ x.T - total * total.T / count) / np.sqrt(spread * spread.T)
    return np.where((count >= _FEWEST_TOKENS) & np.isfinite(rho), rho, np.nan)


@cache
def _matrices(run: Run, inside: bool, track: str) -> np.ndarray:
    return np.array(
        [
            _correlations(gradient(g.track)[:, g.prompt_length + g.first(inside) :])
            for g in generations(run, track)
        ]
    )


def layer_pairs(run: Run, *, inside: bool = False, track: str = "track", every: bool = False) -> Pairs:
    """The ten pairs of the paper's five layers, or those of `every` layer."""
    matrices = _matrices(run, inside, track)
    depth = matrices.shape[1]
    layers = np.arange(depth) if every else target_layers(depth)
    low, high = np.array(list(combinations(range(len(layers)), 2)), dtype=int).reshape(-1, 2).T
    rho = matrices[:, layers[low], layers[high]]
    rho[np.isnan(rho).any(1)] = np.nan
    distant = high - low >= max(2, (len(layers) - 1) / 2)
    return Pairs(rho, layers[high] - layers[low], distant, run["category"] == "reasoning")


def falls(pairs: Pairs) -> np.ndarray:
    """Mean ρ of the near pairs less that of the distant ones, for each generation."""
    return pairs.mean_rho(~pairs.distant) - pairs.mean_rho(pairs.distant)


def fall(pairs: Pairs) -> Estimate:
    return mean(falls(pairs), UNIT)


def fall_beyond(pairs: Pairs, shuffled: Pairs) -> Estimate:
    """The fall, less that of the same generation's states in a shuffled order."""
    return mean(falls(pairs) - falls(shuffled), UNIT)


def decoupling(pairs: Pairs, distant: bool = True) -> Estimate:
    """Δρ, reasoning less factual, over the distant pairs or the near ones."""
    rho = pairs.mean_rho(pairs.distant == distant)
    return welch(rho[pairs.reasoning], rho[~pairs.reasoning], UNIT)


@dataclass(frozen=True)
class Exponential:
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


def tau(pairs: Pairs) -> Estimate:
    """τ of the mean ρ, with the interval of its rate over generations."""
    rate = jackknife(lambda rho: fit_exponential(pairs.distance, rho.mean(0)).rate, pairs.usable, UNIT)
    return replace(rate, value=length_of(rate.value), low=length_of(rate.high), high=length_of(rate.low))


def tau_error(distance: np.ndarray, rho: np.ndarray, curve: Exponential, unseen: Sequence[int] = ()) -> float:
    """The least-squares standard error of τ. Pairs at `unseen` distances are taken to lie on the curve."""
    every = np.concatenate([distance, unseen])
    jacobian = np.column_stack([curve(every) / curve.amplitude, curve(every) * every * curve.rate**2])
    variance = np.square(rho - curve(distance)).sum() / (len(every) - 2)
    return math.sqrt(variance * np.linalg.inv(jacobian.T @ jacobian)[1, 1])


def log_linear_tau(distance: np.ndarray, rho: np.ndarray) -> float:
    """From a line through ln ρ; NaN if a correlation is not positive."""
    return length_of(-line(distance, np.log(rho), "pairs").slope.value) if (rho > 0).all() else math.nan


def explained(distance: np.ndarray, rho: np.ndarray) -> tuple[float, float]:
    """R² of the exponential and of a line. That of a constant is 0."""
    if len(np.unique(distance)) < 3 or not np.ptp(rho) > 0:
        return math.nan, math.nan
    residual = rho - fit_exponential(distance, rho)(distance)
    return float(1 - np.square(residual).mean() / rho.var()), line(distance, rho, "pairs").r2


def exponential_advantage(pairs: Pairs) -> Estimate:
    """R² of the exponential less that of a line; each has two parameters."""
    return jackknife(lambda rho: np.subtract(*explained(pairs.distance, rho.mean(0))), pairs.usable, UNIT)
