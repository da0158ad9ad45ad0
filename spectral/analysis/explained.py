"""How much of the labels a signal explains beyond a baseline, with limits that hold whatever its direction.

The baseline's residuals, each scaled to a variance of 1, are projected on what is left of the signal. The
squared length of that projection is Rao's score statistic. Its true size is the *share* of the residuals'
variance that the signal explains, and no model of the signal has to be fitted to set limits on that.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, fdtrc, fdtri, ncfdtr

from spectral.analysis.clusters import design_effect
from spectral.analysis.logistic import fit_tuned, standardised, with_intercept

LEVELS = (np.arange(200) + 0.5) / 200
"""The confidence levels at which limits are given. Together they stand for a distribution."""
_REDRAWS = 2000
_BATCH = 250
_GRID = 120
_ROUND_OFF = 1e-5
"""Of a standardised column. A direction with less spread than this is not in the data."""


@dataclass(frozen=True)
class Residuals:
    """A baseline's fit to the labels, and what it leaves."""

    logits: np.ndarray
    spread: np.ndarray
    """The standard deviation of each label, given its baseline."""
    basis: np.ndarray
    """(problems, rank): orthonormal, and spanning the baseline's columns weighted by `spread`."""
    values: np.ndarray
    dispersion: float
    """How many problems are worth one independent problem."""
    freedom: float
    """The independent dimensions that the residuals still vary in."""


@dataclass(frozen=True)
class Directions:
    """What the baseline leaves of a signal."""

    axes: np.ndarray
    """(problems, rank): orthonormal principal axes, the widest first."""
    columns: np.ndarray
    """(rank, columns): each column of the signal, as a unit vector on those axes."""


def directions(matrix: np.ndarray, scale: float) -> Directions:
    """The directions of a matrix whose columns had a length of about `scale`."""
    axes, sizes, turned = np.linalg.svd(matrix, full_matrices=False)
    kept = sizes > _ROUND_OFF * scale
    columns = sizes[kept, None] * turned[kept]
    lengths = np.linalg.norm(columns, axis=0)
    present = lengths > _ROUND_OFF * scale
    return Directions(axes[:, kept], columns[:, present] / lengths[present])


def residuals(baseline: np.ndarray, labels: np.ndarray, clusters: np.ndarray, inflation: float) -> Residuals:
    """Of a logistic model on the columns `baseline`. `inflation` multiplies the clusters' design effect."""
    scaled = standardised(baseline)
    design = with_intercept(scaled)
    logits = design @ fit_tuned(scaled, labels, design_effect(labels - labels.mean(), clusters))
    spread = np.sqrt(expit(logits) * expit(-logits))
    basis = directions(spread[:, None] * design, float(np.linalg.norm(spread))).axes
    values = (labels - expit(logits)) / spread
    effect = design_effect(values - basis @ (basis.T @ values), clusters, basis.shape[1])
    freedom = (len(labels) / effect - basis.shape[1]) / inflation
    return Residuals(logits, spread, basis, values, effect * inflation, freedom)


def beyond(left: Residuals, signal: np.ndarray) -> Directions:
    """The signal without all that the baseline's columns explain of it."""
    weighted = left.spread[:, None] * standardised(signal)
    return directions(weighted - left.basis @ (left.basis.T @ weighted), float(np.linalg.norm(left.spread)))


def at_most(statistic: float, rank: int, freedom: float) -> np.ndarray:
    """Limits on the share, at `LEVELS`, from the statistic of all `rank` directions together."""
    ranks = np.array([rank])
    shares, chances = _chances(_ratio(np.array([statistic]), ranks, freedom), ranks, freedom)
    return np.interp(LEVELS, chances[0], shares)


def typical(rank: int, freedom: float) -> float:
    """The median statistic of `rank` directions that explain nothing."""
    odds = fdtri(rank, freedom - rank, 0.5) * rank / (freedom - rank)
    return float(freedom * odds / (1 + odds))


def at_least(left: Residuals, found: Directions, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Limits on the share at `LEVELS`, and the p-value against a share of 0.

    A part of the signal explains no more than all of it, and is found with fewer problems. So the evidence
    is that of the best single column, or of the first 1, 2, 4, ... axes. Redrawn labels price that choice.
    """
    rank = min(found.axes.shape[1], int(left.freedom / 2))
    sizes = np.unique(np.minimum(2 ** np.arange(rank.bit_length() + 1), rank))
    ranks, freedom = np.r_[1, sizes], left.freedom

    def statistics(values: np.ndarray) -> np.ndarray:
        along = values @ found.axes
        single = np.square(along @ found.columns).max(1, initial=0)
        return np.column_stack([single, np.square(along).cumsum(1)[:, sizes - 1]])

    redrawn = np.concatenate([statistics(_redrawn(left, rng)) for _ in range(_REDRAWS // _BATCH)])
    by_luck = np.sort(fdtrc(ranks, freedom - ranks, _ratio(redrawn, ranks, freedom)).min(1))
    seen = statistics(left.values[None])[0] / left.dispersion
    shares, chances = _chances(_ratio(seen, ranks, freedom), ranks, freedom)
    corrected = (np.searchsorted(by_luck, chances.min(0) + 1e-12, side="right") + 1) / (_REDRAWS + 1)
    return np.interp(LEVELS, corrected, shares), float(corrected[0])


def _redrawn(left: Residuals, rng: np.random.Generator) -> np.ndarray:
    """Residuals (draws, problems) of labels that depend on the baseline alone."""
    chances = expit(left.logits)
    labels = rng.random((_BATCH, len(chances))) < chances
    # A baseline fitted to the draw would have the draw's own share right, and so another spread.
    right = labels.mean(1, keepdims=True).clip(1 / len(chances), 1 - 1 / len(chances))
    widening = np.sqrt(right * (1 - right) / (chances.mean() * (1 - chances.mean())))
    return (labels - chances) / left.spread / widening


def _ratio(statistics: np.ndarray, ranks: np.ndarray, freedom: float) -> np.ndarray:
    """Fisher's F: the variance explained by each direction, over that left in each of the others."""
    shares = np.minimum(statistics / freedom, 0.99)
    return shares / (1 - shares) * (freedom - ranks) / ranks


def _chances(ratios: np.ndarray, ranks: np.ndarray, freedom: float) -> tuple[np.ndarray, np.ndarray]:
    """A grid of shares from 0, and under each the chance of so large a ratio: (ratios, shares)."""
    reach = 1.5 * np.sqrt((ratios * ranks).max()) + 5
    noncentral = np.linspace(0, reach, _GRID) ** 2
    ratios, ranks = ratios[:, None], ranks[:, None]
    chances = 1 - ncfdtr(ranks, freedom - ranks, noncentral, ratios)
    # The series fails only so far out in a tail that the chance is 0 or 1.
    chances = np.where(np.isnan(chances), noncentral > ratios * ranks, chances)
    return noncentral / (noncentral + freedom), np.maximum.accumulate(chances, axis=1)
