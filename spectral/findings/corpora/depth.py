"""Perplexity against depth, from a `sweep` or `tuning` run. Changes in perplexity are in per cent."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from spectral.analysis.estimate import Estimate, jackknife, mean
from spectral.corpus.fits import participation
from spectral.corpus.protocol import DEPTHS, PREDICTORS, predicted_depth
from spectral.evidence.format import Run

UNIT = "seeds"


@dataclass(frozen=True, eq=False)
class Losses:
    """One model's held-out loss in nats, `(seeds, depths, passages)`."""

    depths: np.ndarray
    by_passage: np.ndarray

    @property
    def by_seed(self) -> np.ndarray:
        return self.by_passage.mean(-1)

    @property
    def perplexity(self) -> np.ndarray:
        """At each depth, the geometric mean over seeds."""
        return np.exp(self.by_seed.mean(0))

    @property
    def best(self) -> int:
        return int(self.depths[self.perplexity.argmin()])

    def at(self, depth: int) -> np.ndarray:
        return self.by_seed[:, list(self.depths).index(depth)]

    def least(self, excluding: int | None = None) -> np.ndarray:
        """Each seed's loss at the depth that the other seeds find best, so that luck is not selected."""
        losses = self.by_seed[:, self.depths != excluding]
        return losses[np.arange(len(losses)), (losses.sum(0) - losses).argmin(1)]


def losses(run: Run, model: str) -> Losses:
    chosen = run["model"] == model
    depths, order = np.unique(run["depth"][chosen]), np.lexsort((run["depth"][chosen], run["seed"][chosen]))
    return Losses(depths, run["loss"][chosen][order].reshape(-1, len(depths), run["loss"].shape[1]))


def baseline(run: Run, model: str) -> float:
    """The perplexity of one of `protocol.BASELINES`."""
    return float(losses(run, model).perplexity[0])


def predicted(run: Run, matrix: str = "bigram") -> int:
    """ceil(PR/3), from the training text's spectrum."""
    values = run["singular_values"][PREDICTORS.index(matrix)]
    return predicted_depth(participation(values[np.isfinite(values)]))


def _per_cent(nats: Estimate) -> Estimate:
    return nats.mapped(lambda x: 100 * np.expm1(x))


def regret(curve: Losses, depth: int) -> Estimate:
    """`depth` against the best of the others. It is negative where `depth` is the best."""
    return _per_cent(mean(curve.at(depth) - curve.least(excluding=depth), UNIT))


def cost_of_excess(curve: Losses, depth: int) -> Estimate:
    """The deepest model against `depth`."""
    return _per_cent(mean(curve.at(curve.depths[-1]) - curve.at(depth), UNIT))


def against(run: Run, model: str, control: str) -> Estimate:
    """`model` at its best depth against `control` at its own."""
    return _per_cent(mean(losses(run, model).least() - losses(run, control).least(), UNIT))


def tuned_spread(curve: Losses) -> Estimate:
    """The worst of the paper's depths against the best. The interval omits noise between seeds."""
    passages = curve.by_passage.mean(0)[np.isin(curve.depths, DEPTHS)].T
    estimate = jackknife(lambda kept: float(np.ptp(kept.mean(0))), passages, "passages")
    return _per_cent(estimate.nonnegative())


def deeper(first: Losses, others: Sequence[Losses]) -> Estimate:
    """Seed by seed, `first`'s best depth less the mean of `others`', up to a depth that all of them reach."""
    curves = [first, *others]
    reach, seeds = min(curve.depths[-1] for curve in curves), min(len(curve.by_seed) for curve in curves)
    best = np.array(
        [curve.depths[curve.by_seed[:seeds, curve.depths <= reach].argmin(1)] for curve in curves]
    )
    return mean(best[0] - best[1:].mean(0), UNIT)


@dataclass(frozen=True)
class DepthCurve:
    """§4.4: perplexity = offset + height·exp(−rate·L) + slope·L."""

    offset: float
    height: float
    rate: float
    slope: float

    def __call__(self, depths: ArrayLike) -> np.ndarray:
        layers = np.asarray(depths, dtype=float)
        return self.offset + self.height * np.exp(-self.rate * layers) + self.slope * layers

    def optimum(self, deepest: int) -> float:
        grid = np.linspace(1, deepest, 100 * (deepest - 1) + 1)
        return float(grid[self(grid).argmin()])


def fit_curve(depths: ArrayLike, perplexity: ArrayLike) -> DepthCurve:
    """Least squares. The curve is linear but for its rate, which is searched on a grid."""
    layers, target = np.asarray(depths, dtype=float), np.asarray(perplexity, dtype=float)
    rates = np.geomspace(0.01, 3, 1000)
    design = np.stack(np.broadcast_arrays(1.0, np.exp(-rates[:, None] * layers), layers), axis=-1)
    solutions = np.linalg.pinv(design) @ target
    at = (((design @ solutions[..., None])[..., 0] - target) ** 2).sum(1).argmin()
    offset, height, slope = solutions[at].tolist()
    return DepthCurve(offset, height, float(rates[at]), slope)


def implied_ratio(indices: Sequence[int], values: Sequence[float]) -> Estimate:
    """PR of a spectrum known only at `indices`: interpolated log-log, and bounded by monotonicity."""
    known, every = np.array(values, dtype=float), np.arange(indices[-1] + 1)
    between = np.exp(np.interp(np.log(every + 1), np.log(np.add(indices, 1)), np.log(known)))
    floor, ceiling = (
        known[np.searchsorted(indices, every)],
        known[np.searchsorted(indices, every, "right") - 1],
    )
    # PR rises with any value below Σσ²/Σσ, and the unknown ones all are.
    return Estimate(
        participation(between), participation(floor), participation(ceiling), len(known), "printed numbers"
    )
