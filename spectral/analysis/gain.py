"""The AUC that a signal adds to a baseline: that of the best logistic model with it, less the best without.

"Best" is for unlimited problems of this kind, so the gain is never below 0, and owes nothing to a baseline
that was fitted badly. A difference of cross-validated AUCs measures something else: with few problems it is
mostly the price of fitting. So limits are set on the share of the labels' variance that the signal explains
(see `explained`), and then turned into AUC on the problems at hand.
"""

import math

import numpy as np
from scipy.special import expit

from spectral.analysis import explained
from spectral.analysis.auc import UNIT
from spectral.analysis.estimate import TAIL, Estimate
from spectral.analysis.explained import LEVELS, Directions, Residuals
from spectral.analysis.logistic import fit_logistic, logits, standardised, with_intercept
from spectral.analysis.permutation import SEED, Permuted

_LEAST_FREEDOM = 10
_STRENGTHS = np.r_[0, np.geomspace(0.03, 12, 19)]
"""Standard deviations of the logit that the signal adds, at which the gain is worked out."""
_BASELINE_LEVELS = np.array([0.0025, 0.12, 0.5, 0.88, 0.9975])
_CROSS_FITTED = 2.0
"""Each pair of problems counts twice in an out-of-fold score's statistic: either one teaches the other."""


def gain(
    signal: np.ndarray,
    baseline: np.ndarray,
    curves: np.ndarray,
    labels: np.ndarray,
    clusters: np.ndarray | None = None,
    *,
    learnt: bool = False,
) -> Permuted:
    """What `signal` adds to `baseline`, with a 95% interval and the p-value against no gain.

    All three tables are (problems, columns). `curves` are further functions of the baseline's inputs. The
    estimate and the lower limit give the signal no credit for them; the upper limit also holds without them.
    `clusters` gives one number, from 0, to problems whose labels may go together.
    `learnt` marks one column of out-of-fold scores, fitted to what both leave of these labels.
    """
    flexible = np.hstack([baseline, curves])
    clusters = np.arange(len(labels)) if clusters is None else clusters
    inflation = _CROSS_FITTED if learnt else 1.0
    left = explained.residuals(flexible, labels, clusters, inflation)
    if left.freedom < _LEAST_FREEDOM:
        terms = left.basis.shape[1]
        reason = f"{clusters.max() + 1} independent problems are too few for a baseline of {terms} terms"
        return Permuted(Estimate(math.nan, n=len(labels), unit=UNIT, reason=reason))
    found = explained.beyond(left, signal)
    low, value, high, p = 0.0, 0.0, 0.0, 1.0
    if found.axes.size:
        least, p = explained.at_least(left, found, np.random.default_rng(SEED))
        if learnt and left.values @ (left.spread * standardised(signal)[:, 0]) < 0:
            least, p = np.zeros_like(least), 1.0  # A score that points the wrong way has learnt nothing.
        lower, upper = _gains(flexible, labels, left, found, [least, _most(left, found)])
        low, value = np.quantile(lower, [TAIL, 0.5]).tolist()
        high = float(np.quantile(upper, 1 - TAIL))
    if curves.size:
        left = explained.residuals(baseline, labels, clusters, inflation)
        found = explained.beyond(left, signal)
        if found.axes.size and left.freedom >= _LEAST_FREEDOM:
            (upper,) = _gains(baseline, labels, left, found, [_most(left, found)])
            high = max(high, float(np.quantile(upper, 1 - TAIL)))
    return Permuted(Estimate(value, low if p <= TAIL else 0.0, max(high, value), len(labels), UNIT), p)


def _most(left: Residuals, found: Directions) -> np.ndarray:
    rank = found.axes.shape[1]
    if 2 * rank > left.freedom:
        return np.ones(len(LEVELS))  # So many directions could hide anything.
    seen = np.square(left.values @ found.axes).sum() / left.dispersion
    # Doing worse than noise usually does is luck, and must not narrow the interval.
    return explained.at_most(max(seen, explained.typical(rank, left.freedom)), rank, left.freedom)


def _gains(
    baseline: np.ndarray, labels: np.ndarray, left: Residuals, found: Directions, shares: list[np.ndarray]
) -> list[np.ndarray]:
    """For each set of limits on the share, the gains: (levels of the share, levels of the baseline).

    The fitted logits of the baseline and of the signal are scaled to each pair of strengths. Such a model has
    a gain, and a share that it would explain, and the one is read off from the other.
    """
    known = standardised(left.logits[:, None])
    offsets = _STRENGTHS[:, None] * _added_logit(standardised(baseline), labels, left, found)
    order = np.argsort(left.logits)
    _, ties, tied = np.unique(left.logits[order], return_index=True, return_counts=True)
    table = []
    for chances in _baseline_chances(baseline, labels, left):
        # Refitting keeps what the baseline alone predicts, which a strong signal would otherwise drown.
        weights = fit_logistic(known, np.tile(chances, (len(offsets), 1)), offsets, penalty=1e-2)
        joint = expit(logits(weights, known) + offsets)
        moved = (joint - joint[0]) / left.spread @ found.axes
        size = np.linalg.norm(moved, axis=1) / math.sqrt(left.freedom * left.dispersion)
        best, right = np.sort(joint), np.add.reduceat(joint[:, order], ties, axis=1)
        alone = _expected_areas(right, tied - right)
        gains = _expected_areas(best, 1 - best) - np.maximum(alone, 0.5)
        rising = np.maximum.accumulate([size, gains - gains[0]], axis=1)
        table.append(np.interp(np.sqrt(shares), *rising))
    blend = np.array([np.interp(LEVELS, _BASELINE_LEVELS, node) for node in np.eye(len(_BASELINE_LEVELS))])
    return list(np.stack(table, axis=-1) @ blend)


def _added_logit(baseline: np.ndarray, labels: np.ndarray, left: Residuals, found: Directions) -> np.ndarray:
    """The shape of what the signal adds to the baseline's logit: (problems,), with a spread of 1."""
    rest = standardised(found.axes / left.spread[:, None])
    own = rest @ fit_logistic(np.hstack([rest, baseline]), labels[None])[0, 1 : 1 + rest.shape[1]]
    # The baseline's weights shift to make room for it. Fitted to the baseline's chances, they learn no noise.
    shifted = fit_logistic(baseline, expit(left.logits)[None], own[None], penalty=0.1)
    joint = own + logits(shifted, baseline)[0]
    known = with_intercept(standardised(left.logits[:, None]))
    return standardised((joint - known @ np.linalg.lstsq(known, joint)[0])[:, None])[:, 0]


def _baseline_chances(baseline: np.ndarray, labels: np.ndarray, left: Residuals) -> np.ndarray:
    """The fitted chances (levels, problems), stretched to each strength that the baseline may truly have."""
    rate, count = labels.mean(), len(labels)
    axes = explained.directions(standardised(baseline), math.sqrt(count)).axes
    fitted = expit(left.logits) - rate
    if not axes.size or not fitted.any():
        return np.full((len(_BASELINE_LEVELS), count), rate)
    seen, kept = (np.square(x @ axes).sum() / (rate * (1 - rate)) for x in (labels - rate, fitted))
    limits = explained.at_most(seen / left.dispersion, axes.shape[1], axes.shape[1] + left.freedom)
    shares = np.interp(_BASELINE_LEVELS, LEVELS, limits)
    return rate + np.sqrt(shares * count / max(kept, 1e-12))[:, None] * fitted


def _expected_areas(right: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    """The AUC of each set, from the right and wrong answers expected at each score: (sets, rising scores)."""
    return np.vecdot(right, wrong.cumsum(1) - wrong / 2) / (right.sum(1) * wrong.sum(1))
