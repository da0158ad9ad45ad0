"""Ridge logistic regression, for many sets of labels at once. A penalty of 1 is scikit-learn's default."""

from dataclasses import dataclass

import numpy as np

_ITERATIONS = 100
_LONGEST_STEP = 2.0
_CONVERGED = 1e-3
"""Newton's method squares the error, so a last step this short leaves about 1e-6."""


@dataclass(frozen=True)
class Scaler:
    """Standardises columns. A missing value becomes the mean, and a constant column zero."""

    centre: np.ndarray
    factor: np.ndarray

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return np.where(np.isfinite(features), features - self.centre, 0.0) * self.factor


def scaler(features: np.ndarray) -> Scaler:
    """Fitted on (problems, features)."""
    known = np.isfinite(features)
    centre = np.where(known, features, 0.0).sum(0, dtype=float) / np.maximum(known.sum(0), 1)
    spread = np.where(known, features - centre, 0.0).std(0)
    return Scaler(centre, np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-9))


def with_intercept(features: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(features)), features])


def logits(weights: np.ndarray, features: np.ndarray) -> np.ndarray:
    """(sets, 1 + features) and (problems, features) -> (sets, problems)."""
    return weights @ with_intercept(features).T


def fit_logistic(
    features: np.ndarray, labels: np.ndarray, offset: np.ndarray | None = None, penalty: float = 1.0
) -> np.ndarray:
    """Weights (sets, 1 + features), the free intercept first, for `labels` (sets, problems) of both classes.

    `offset` (sets, problems) is added to the logits: another model's, which this one is to improve on.
    """
    design = with_intercept(features)
    sets, width = len(labels), design.shape[1]
    ridge = np.r_[1e-9, np.full(width - 1, penalty)]
    weights = np.zeros((sets, width))
    if offset is None:
        weights[:, 0] = np.log(labels.mean(1) / (1 - labels.mean(1)))
    # With many sets, all the Hessians are one matrix product with the rows' outer products.
    outer = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1) if sets > width else None
    target = (labels - 0.5) @ design
    for _ in range(_ITERATIONS):
        # tanh(logit / 2) is 2p - 1. It cannot overflow, and is several times as fast as expit.
        work = weights @ (design.T / 2)
        if offset is not None:
            work += offset / 2
        np.tanh(work, out=work)
        slope = target - work @ design / 2 - ridge * weights
        np.subtract(1, np.square(work, out=work), out=work)
        if outer is None:
            hessian = (design.T * work[:, None, :]) @ design
        else:
            hessian = (work @ outer).reshape(sets, width, width)
        step = np.linalg.solve(hessian / 4 + np.diag(ridge), slope[..., None])[..., 0]
        length = np.sqrt(np.square(step).sum(1, keepdims=True))
        weights += step / np.maximum(1, length / _LONGEST_STEP)
        if length.max() < _CONVERGED:
            break
    return weights
