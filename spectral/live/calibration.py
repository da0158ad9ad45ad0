"""What every predictor stores: a fitted logistic regression, and how it did on held-out problems."""

from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator
from scipy.special import expit

from spectral.analysis.auc import auc_interval
from spectral.analysis.folds import FOLDS
from spectral.analysis.logistic import fit_tuned, scaler
from spectral.findings.answers.problems import Problems

FEWEST_OF_EACH = 2 * FOLDS
_BINS = 5


class Strict(BaseModel):
    """A stored record: no field may be added, changed or infinite."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Area(Strict):
    """A cross-validated AUC and its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, problems: Problems, scores: np.ndarray) -> Self:
        """From out-of-fold scores."""
        estimate = problems.auc(scores)
        return cls(value=estimate.value, low=estimate.low, high=estimate.high)


class Logistic(Strict):
    """A logistic regression. A missing feature counts as its mean."""

    centre: tuple[float, ...]
    weights: tuple[float, ...]
    intercept: float

    @model_validator(mode="after")
    def _one_weight_each(self) -> Self:
        if len(self.centre) != len(self.weights):
            raise ValueError("the weights do not match the features")
        return self

    def logits(self, features: np.ndarray) -> np.ndarray:
        """(..., features) -> (...)."""
        return self.intercept + np.nansum((features - np.array(self.centre)) * self.weights, -1)


def fit_calibrated(problems: Problems, features: np.ndarray) -> dict[str, Any]:
    """The fields of a `Logistic`, under the penalty that makes the labels likeliest."""
    scale = scaler(features)
    weights = fit_tuned(scale(features), problems.labels, problems.dispersion)
    return {"centre": scale.centre, "weights": weights[1:] * scale.factor, "intercept": weights[0]}


class HeldOut(Strict):
    """How a model did on problems that it was not fitted on."""

    problems: int
    accuracy: float = Field(ge=0, le=1)
    auc: Area
    baselines: dict[str, Area]
    brier: float
    calibration_error: float
    """The mean gap between the chance given and the share right, over fifths of the problems."""

    @property
    def base_brier(self) -> float:
        """The Brier score of always giving the share right."""
        return self.accuracy * (1 - self.accuracy)

    @property
    def informative(self) -> bool:
        """Whether its held-out scores beat the base rate's Brier score, and rank clearly above chance."""
        if self.brier >= self.base_brier or self.auc.low <= 0.5:
            return False
        # Again from the counts, since some files hold an interval that leaves out the noise of fitting.
        right, wrong = self.problems * np.array([[self.accuracy], [1 - self.accuracy]])
        return auc_interval(self.auc.value, right, wrong, fitted=True).low > 0.5


def calibration(chances: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """The Brier score and the calibration error."""
    misses = (chances - labels)[np.argsort(chances, kind="stable")]
    gaps = sum(abs(part.sum()) for part in np.array_split(misses, _BINS))
    return {"brier": float(np.square(misses).mean()), "calibration_error": float(gaps / len(labels))}


def evaluate(problems: Problems, logits: np.ndarray, baselines: dict[str, np.ndarray]) -> dict[str, Any]:
    """The fields of a `HeldOut`, from out-of-fold logits and each baseline's features."""
    return calibration(expit(logits), problems.labels) | {
        "problems": len(logits),
        "accuracy": problems.labels.mean(),
        "auc": Area.of(problems, logits),
        "baselines": {name: Area.of(problems, problems.scores(known)) for name, known in baselines.items()},
    }
