"""What predicts a right answer in a run: every signal on the same problems, tokens and folds."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from spectral.analysis.auc import auc, auc_difference, selective_accuracy
from spectral.analysis.estimate import Estimate, HypothesisTest
from spectral.analysis.gain import gain
from spectral.errors import SpectralError
from spectral.evidence.format import Run
from spectral.evidence.transcripts import grades
from spectral.findings.answers import probe
from spectral.findings.answers.features import ARRAYS, NAMES, SIMPLE
from spectral.findings.answers.problems import (
    Problems,
    baseline_columns,
    baselines,
    before_answer,
    cross_validated_gain,
    curves,
    over_baseline,
)

SHARES = (0.75, 0.5, 0.25)
"""Of the answers, that are kept."""


@dataclass(frozen=True)
class Signal:
    """How well one signal predicts a right answer."""

    key: str
    auc: Estimate
    gain: HypothesisTest
    """Over the baseline; for one of its parts, over the others."""
    kept: dict[float, Estimate]
    """The accuracy of each share of the answers that it is surest of."""


@dataclass(frozen=True)
class Signals:
    """All the signals of one run."""

    problems: Problems
    rows: list[Signal]
    baseline: Estimate
    """The AUC of task type, length, repetition and log-probability together."""
    cross_validated_gain: Estimate
    """α's, as a plain difference of cross-validated AUCs."""
    cut_off: Estimate
    """The AUC of having ended before the token limit."""
    missing: list[str]
    """The signals whose arrays the run lacks."""


def compare_signals(run: Run) -> Signals:
    """Raises unless the run has enough right and wrong answers."""
    problems = _graded(run)
    labels, folds, known = problems.labels, problems.folds, baselines(problems)

    def row(key: str, scores: np.ndarray, added: HypothesisTest) -> Signal:
        kept = {
            share: selective_accuracy(scores, labels, folds, share, problems.dispersion) for share in SHARES
        }
        return Signal(key, problems.auc(scores), added, kept)

    rows = {}
    for key in SIMPLE:
        others = np.hstack([columns for name, columns in known.items() if name != key])
        bends = others[:, :0] if key == "length" else curves(problems)
        added = gain(known[key], others, bends, labels, problems.prompts)
        rows[key] = row(key, problems.scores(known[key]), added)
    for key, name in ARRAYS.items():
        if name in run and key not in (*SIMPLE, "probe"):
            features = problems.features(key)
            rows[key] = row(key, problems.scores(features), over_baseline(problems, features))
    if (scores := probe.held_out(problems)) is not None:
        rows["probe"] = row("probe", scores[:, 0], over_baseline(problems, scores[:, 1:], cross_fitted=True))
    return Signals(
        problems,
        [rows[key] for key in NAMES if key in rows],
        problems.auc(problems.scores(baseline_columns(problems))),
        cross_validated_gain(problems, problems.alpha),
        auc(1.0 - problems["cut_off"], labels, np.zeros_like(folds), dispersion=problems.dispersion),
        [key for key in NAMES if key not in rows],
    )


@cache
def against_rivals(problems: Problems) -> tuple[dict[str, Estimate], dict[str, Estimate]]:
    """By key: the AUC of α, the simple signals and any probe; and α's lead over each of the others."""
    known = baselines(problems)
    scores = {"alpha": problems.scores(problems.alpha)} | {key: problems.scores(known[key]) for key in SIMPLE}
    if (probed := probe.held_out(problems)) is not None:
        scores["probe"] = probed[:, 0]
    rivals = (key for key in scores if key != "alpha")
    leads = {
        key: auc_difference(
            scores["alpha"], scores[key], problems.labels, problems.folds, problems.dispersion
        )
        for key in rivals
    }
    return {key: problems.auc(values) for key, values in scores.items()}, leads


def _graded(run: Run) -> Problems:
    if run.manifest.kind != "model":
        raise SpectralError("Signals are read from a model's run, such as `spectral measure` writes.")
    graded = int((grades(run) >= 0).sum())
    if not graded:
        raise SpectralError(
            "No task of this run is graded. Measure a task file with answers, or with responses and labels."
        )
    problems = before_answer(run)
    if problems.obstacle:
        silent = graded - len(problems.rows)
        raise SpectralError(
            f"Cannot compare signals: {problems.obstacle.reason}. "
            + (f"No answer was found in {silent} more responses. " if silent else "")
            + "Measure more tasks, such that the model gets some right and some wrong."
        )
    return problems
