"""The chance that a finished response is right, from any signal that `spectral signals` compares."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.special import expit

from spectral.analysis.folds import check_class_counts, splits
from spectral.errors import SpectralError
from spectral.evidence.format import Arrays, Run
from spectral.evidence.transcripts import grades
from spectral.findings.answers import probe
from spectral.findings.answers.features import ARRAYS, NAMES, SIMPLE, features
from spectral.findings.answers.problems import Problems, problems_of
from spectral.live.calibration import FEWEST_OF_EACH, HeldOut, Logistic, evaluate, fit_calibrated
from spectral.tasks.grader.grading import SORTS, Sort

BEST = "best"


class _Combination(Logistic):
    """A regression on the features of some signals, where a probe's are its one logit."""

    signals: tuple[str, ...] = Field(min_length=1)
    """The one that was asked for or chosen, and then any of the baseline."""
    probe: Logistic | None

    @model_validator(mode="after")
    def _known(self) -> Self:
        if not set(self.signals) <= set(NAMES) or ("probe" in self.signals) == (self.probe is None):
            raise ValueError("a signal is unknown, or lacks its model")
        return self

    def predict(self, features_of: Callable[[str], np.ndarray]) -> np.ndarray:
        """Logits (responses,), given each signal's features."""
        known = {signal: features_of(signal) for signal in self.signals}
        if self.probe:
            known["probe"] = self.probe.logits(known["probe"])[:, None]
        return self.logits(np.hstack(list(known.values())))


class SignalModel(_Combination, HeldOut):
    """The model of responses that give an answer, and what a new response has to share with the run's."""

    compared: tuple[str, ...]
    """The signals that it was chosen from."""
    sorts: tuple[Sort, ...]
    """The sorts of answer to look for. With none, a response is seen whole."""
    parts: tuple[Literal["options", "examples"], ...]
    """What all the run's prompts held."""
    template: str | None
    """A digest of the tokens round each question, if the run's prompts shared them."""
    without_answer: float = Field(ge=0, le=1)
    """The share right among responses with no answer."""

    def chances(self, arrays: Run | Arrays) -> np.ndarray:
        """(responses,), from a run's arrays or the same of new responses."""
        found = expit(self.predict(partial(features, arrays=arrays)))
        return np.where(_gives_no_answer(arrays, self.sorts), self.without_answer, found)


def _gives_no_answer(arrays: Run | Arrays, sorts: Sequence[Sort]) -> np.ndarray:
    return (arrays["answer_start"] == arrays["response_length"]) & bool(sorts)


def fit_signal(run: Run, signal: str, *, with_baseline: bool) -> SignalModel:
    """Its held-out figures are nested: each training part repeats the whole fit, and any choice."""
    if signal not in (*NAMES, BEST):
        raise SpectralError(f"There is no signal named {signal!r}. Choose {', '.join(NAMES)} or {BEST}.")
    asked = run.manifest.details.get("asked", {"sorts": SORTS, "parts": (), "template": None})
    graded, silent = grades(run) >= 0, _gives_no_answer(run, asked["sorts"])
    problems = problems_of(run, graded & ~silent, run[ARRAYS["alpha"]])
    if cause := check_class_counts(problems.labels, FEWEST_OF_EACH, problems.prompts):
        raise too_few(cause)
    compared = [key for key in NAMES if ARRAYS[key] in run] if signal == BEST else [signal]
    choices = [tuple(dict.fromkeys([key, *(SIMPLE if with_baseline else ())])) for key in compared]
    logits = np.empty(len(problems.labels))
    for train, held in splits(problems.folds):
        logits[held] = _best(problems.only(train), choices).predict(problems.only(held).features)

    return SignalModel(
        **dict(_best(problems, choices)),
        **evaluate(problems, logits, {"together": np.hstack([problems.features(key) for key in SIMPLE])}),
        **asked,
        compared=tuple(compared),
        without_answer=run["correct"][graded & silent].sum() / max(1, (graded & silent).sum()),
    )


def _best(problems: Problems, choices: Sequence[tuple[str, ...]]) -> _Combination:
    """The choice with the highest cross-validated AUC, fitted on all these problems."""
    known = {signal: problems.features(signal) for signal in set().union(*choices)}
    if "probe" in known:  # On its own training problems a probe is all but perfect, and would be trusted so.
        known["probe"] = probe.out_of_fold(problems)[:, None]
    inputs = {signals: np.hstack([known[signal] for signal in signals]) for signals in choices}
    best = max(inputs, key=lambda signals: problems.auc(problems.scores(inputs[signals])).value)
    fitted = None
    if "probe" in best:
        scale, model = probe.fit_probe(problems.features("probe"), problems.labels)
        fitted = Logistic(
            centre=scale.mean_, weights=model.coef_[0] / scale.scale_, intercept=model.intercept_[0]
        )
    return _Combination(**fit_calibrated(problems, inputs[best]), signals=best, probe=fitted)


def too_few(cause: str) -> SpectralError:
    """The error for a run that has this, and so cannot train a predictor."""
    return SpectralError(
        f"Cannot fit a predictor: the run has {cause}. "
        "Measure more tasks with answers, such that the model gets some right and some wrong."
    )
