"""A linear probe of the states before the answer, as scores for problems that it was not fitted on."""

from typing import Any

import numpy as np

from spectral.analysis.folds import splits
from spectral.evidence.format import Run
from spectral.findings.answers.problems import Problems, baseline_design, before_answer

STATES, SCORES = "probe_states", "probe_scores"
_LOGIT_VARIANCE = 10.0
"""Expected before any label is seen. It sets the penalty, so that one value serves every hidden size."""


def probe_scores(run: Run) -> np.ndarray:
    """What a run can hold in place of its probe's states: (tasks, 3), NaN for tasks that do not count.

    The columns are the probe's score, that of one fitted to the baseline's residuals, and the fold.
    """
    problems = before_answer(run)
    scores = np.full((len(run["correct"]), 3), np.nan, np.float32)
    if not problems.obstacle:
        scores[problems.rows] = np.column_stack([_both_scores(problems), problems.folds])
    return scores


def held_out(problems: Problems) -> np.ndarray | None:
    """Both scores (problems, 2), from the states or as stored for these folds; otherwise None."""
    if STATES in problems.run:
        return _both_scores(problems)
    if SCORES in problems.run and np.array_equal(problems[SCORES][:, 2], problems.folds):
        return problems[SCORES][:, :2].astype(float)
    return None


def fit_probe(states: np.ndarray, labels: np.ndarray) -> Any:
    """A scikit-learn pipeline, of a scaler and a logistic regression, on (problems, features) states."""
    # Importing scikit-learn takes a second, which stored scores are spared.
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=_LOGIT_VARIANCE / states.shape[1], tol=1e-3, max_iter=1000)
    return _scaled(model).fit(states.astype(np.float32), labels)


def _scaled(model: Any) -> Any:
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return make_pipeline(StandardScaler(copy=False), model)


def out_of_fold(problems: Problems) -> np.ndarray:
    """Each problem's logit from the probe that did not see it."""
    states, scores = problems.features("probe"), np.empty(len(problems.rows))
    for train, held in splits(problems.folds):
        fitted = fit_probe(states[train], problems.labels[train])
        scores[held] = fitted.decision_function(states[held].astype(np.float32))
    return scores


def _both_scores(problems: Problems) -> np.ndarray:
    """The second probe learns nothing of the baseline, whose noise would bias its gain."""
    from sklearn.linear_model import Ridge

    labels, states, design = problems.labels, problems.features("probe"), baseline_design(problems)
    # Least squares weighs each problem 4 times as much as a logistic model does at even odds.
    ridge = _scaled(Ridge(4 * states.shape[1] / _LOGIT_VARIANCE, solver="lsqr", tol=1e-3, copy_X=False))
    beyond = np.empty(len(labels))
    for train, held in splits(problems.folds):
        rest = labels[train] - design[train] @ np.linalg.lstsq(design[train], labels[train].astype(float))[0]
        ridge.fit(states[train].astype(np.float32), rest.astype(np.float32))
        beyond[held] = ridge.predict(states[held].astype(np.float32))
    return np.column_stack([out_of_fold(problems), beyond])
