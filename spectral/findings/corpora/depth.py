"""Perplexity against depth, from a `sweep`, `kernel` or `tuning` run. Changes are in per cent."""

from dataclasses import dataclass

import numpy as np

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
        """`(seeds, depths)`."""
        return self.by_passage.mean(-1)

    @property
    def perplexity(self) -> np.ndarray:
        """At each depth, the geometric mean over seeds."""
        return np.exp(self.by_seed.mean(0))

    @property
    def best(self) -> int:
        """The depth with the least perplexity."""
        return int(self.depths[self.perplexity.argmin()])

    def at(self, depth: int) -> np.ndarray:
        """Each seed's loss at this depth."""
        return self.by_seed[:, list(self.depths).index(depth)]

    def least(self, excluding: int | None = None) -> np.ndarray:
        """Each seed's loss at the depth that the other seeds find best, so that luck is not selected."""
        losses = self.by_seed[:, self.depths != excluding]
        return losses[np.arange(len(losses)), (losses.sum(0) - losses).argmin(1)]


def losses(run: Run, model: str) -> Losses:
    """Those of one of the run's models."""
    chosen = run["model"] == model
    depths, order = np.unique(run["depth"][chosen]), np.lexsort((run["depth"][chosen], run["seed"][chosen]))
    return Losses(depths, run["loss"][chosen][order].reshape(-1, len(depths), run["loss"].shape[1]))


def baseline(run: Run, model: str) -> float:
    """The perplexity of one of `protocol.BASELINES`."""
    return float(losses(run, model).perplexity[0])


def predicted(run: Run) -> int:
    """The formula's depth, from the training text's spectrum."""
    values = run["singular_values"][PREDICTORS.index("bigram")]
    return predicted_depth(participation(values[np.isfinite(values)]))


def _per_cent(nats: Estimate) -> Estimate:
    return nats.mapped(lambda x: 100 * np.expm1(x))


def regret(curve: Losses, depth: int) -> Estimate:
    """`depth` against the best of the others. It is negative where `depth` is the best."""
    return _per_cent(mean(curve.at(depth) - curve.least(excluding=depth), UNIT))


def stacking(curve: Losses) -> Estimate:
    """The best of the deeper models against one layer. It is negative where stacking layers helps."""
    return _per_cent(mean(curve.least(excluding=1) - curve.at(1), UNIT))


def against(run: Run, model: str, control: str) -> Estimate:
    """`model` at its best depth against `control` at its own."""
    return _per_cent(mean(losses(run, model).least() - losses(run, control).least(), UNIT))


def tuned_spread(curve: Losses) -> Estimate:
    """The worst of the paper's depths against the best. The interval omits noise between seeds."""
    passages = curve.by_passage.mean(0)[np.isin(curve.depths, DEPTHS)].T
    estimate = jackknife(lambda kept: float(np.ptp(kept.mean(0))), passages, "passages")
    return _per_cent(estimate.nonnegative())
