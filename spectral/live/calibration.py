"""Fitting a calibrated chance of a right answer at one checkpoint, and scoring it on held-out problems."""

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from scipy.special import expit

from spectral.analysis.auc import auc
from spectral.analysis.folds import FOLDS, out_of_fold, predicted, shortage, splits, stratified
from spectral.analysis.logistic import fit_logistic, scaler
from spectral.analysis.permutation import SEED
from spectral.evidence.checkpoints import CHECKPOINTS
from spectral.evidence.format import Run
from spectral.findings.answers.baselines import confidence, log_lengths, type_columns

FEWEST_OF_EACH = 2 * FOLDS
_PENALTIES = (0.3, 3.0, 30.0, 300.0, 3000.0)
_BINS = 5


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Area(Strict):
    """A cross-validated AUC and its 95% interval."""

    value: float
    low: float
    high: float


class Stage(Strict):
    """The model for one checkpoint, and how it did on problems that it was not fitted on."""

    tokens: int
    centre: tuple[float, ...]
    weights: tuple[float, ...]
    intercept: float
    problems: int
    accuracy: float = Field(ge=0, le=1)
    unanswered: float = Field(ge=0, le=1)
    """The share of those responses whose answer was still to come."""
    auc: Area
    baselines: dict[str, Area]
    brier: float
    calibration_error: float
    """The mean gap between the chance given and the share right, over fifths of the problems."""

    def chance(self, features: np.ndarray) -> float:
        return float(expit(self.intercept + np.nansum((features - self.centre) * self.weights)))


def fit_stage(run: Run, tokens: int) -> Stage | None:
    """From the graded responses that reach `tokens`; None if too few of them are right, or wrong."""
    features = run["checkpoints"][:, CHECKPOINTS.index(tokens)].astype(float)
    kept = (run["correct"] >= 0) & np.isfinite(features).any(1)
    features, labels = features[kept], run["correct"][kept] == 1
    if shortage(labels, FEWEST_OF_EACH):
        return None
    rng = np.random.default_rng(SEED)
    folds = stratified(labels, rng)
    scores = np.empty(len(labels))
    for train, held in splits(folds):
        penalty = _penalty(features[train], labels[train], rng)
        scores[held] = predicted(features[train], labels[None, train], features[held], penalty)[0]
    scale = scaler(features)
    weights = fit_logistic(scale(features), labels[None], penalty=_penalty(features, labels, rng))[0]

    known = {
        "task type": type_columns(run["kind"][kept]),
        "prompt length": log_lengths(run["prompt_length"][kept]),
    }
    if tokens:
        known["log-probability"] = confidence(run["logprobs"][kept], tokens)
    known["together"] = np.hstack(list(known.values()))

    def area(scores: np.ndarray) -> Area:
        estimate = auc(scores, labels, folds)
        return Area(value=estimate.value, low=estimate.low, high=estimate.high)

    misses = (expit(scores) - labels)[np.argsort(scores, kind="stable")]
    return Stage(
        tokens=tokens,
        centre=scale.centre.tolist(),
        weights=(weights[1:] * scale.factor).tolist(),
        intercept=weights[0],
        problems=len(labels),
        accuracy=labels.mean(),
        unanswered=(run["answer_start"][kept] >= tokens).mean(),
        auc=area(scores),
        baselines={name: area(out_of_fold(x, labels[None], folds)[0]) for name, x in known.items()},
        brier=np.square(misses).mean(),
        calibration_error=sum(abs(part.sum()) for part in np.array_split(misses, _BINS)) / len(labels),
    )


def _penalty(features: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> float:
    """The one with the least held-out log loss, so that features of no use shrink to the base rate."""
    folds, signs = stratified(labels, rng), np.where(labels, -1, 1)
    return min(
        _PENALTIES,
        key=lambda penalty: np.logaddexp(
            0, signs * out_of_fold(features, labels[None], folds, penalty)
        ).sum(),
    )
