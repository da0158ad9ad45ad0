"""Predicting a right answer from α, by the paper's protocol (G §3.2, §4.7, App. E)."""

import math
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from spectral.analysis.auc import UNIT, areas, auc, auc_difference
from spectral.analysis.estimate import Estimate, t_interval, welch
from spectral.analysis.folds import layer_areas, orders, out_of_fold, predicted
from spectral.analysis.permutation import PERMUTATIONS, SEED, Permuted, p_value
from spectral.evidence.format import Run
from spectral.findings.answers.problems import Problems, as_in_paper

PHASES = ("early", "mid", "late", "response")


def phase_features(problems: Problems) -> dict[str, np.ndarray]:
    """α of the first three quarters of the layers on the whole transcript; of the last, on the response."""
    quarters = [part for part in np.array_split(np.arange(problems.alpha.shape[1]), 4) if len(part)]
    features = {name: problems.alpha[:, part] for name, part in zip(PHASES[:3], quarters, strict=False)}
    return features | {"response": problems["alpha.response"][:, quarters[-1]].astype(float)}


def _shuffled_labels(problems: Problems, permutations: int) -> list[np.ndarray]:
    return [
        problems.labels[order] for order in orders(problems.folds, permutations, np.random.default_rng(SEED))
    ]


@dataclass(frozen=True)
class Phases:
    """The cross-validated AUC of each phase, and the name of the best."""

    best: Permuted
    """The highest AUC of the phases. Each permutation takes its own highest."""
    name: str = ""
    aucs: dict[str, float] = field(default_factory=dict)


@cache
def by_phase(run: Run, permutations: int = PERMUTATIONS) -> Phases:
    """One logistic regression for each phase, on the α of its layers."""
    problems = as_in_paper(run)
    if problems.obstacle:
        return Phases(Permuted(problems.obstacle))
    folds, batches = problems.folds, _shuffled_labels(problems, permutations)
    features = phase_features(problems)
    table = np.array(
        [
            np.concatenate([areas(out_of_fold(x, labels, folds), labels, folds) for labels in batches])
            for x in features.values()
        ]
    )
    aucs = dict(zip(features, table[:, 0].tolist(), strict=True))
    name = max(aucs, key=aucs.__getitem__)
    scores = out_of_fold(features[name], problems.labels[None], folds)[0]
    return Phases(
        Permuted(auc(scores, problems.labels, folds, fitted=True), p_value(table.max(0))), name, aucs
    )


@dataclass(frozen=True)
class Layers:
    """The cross-validated AUC of each layer, and the p-value of the best."""

    rise: Permuted
    """Mean AUC of the last quarter of the layers, less that of the first."""
    aucs: np.ndarray = field(default_factory=lambda: np.empty(0))
    best_p: float = math.nan


@cache
def by_layer(run: Run) -> Layers:
    """One logistic regression for each layer, on its α alone."""
    problems = as_in_paper(run)
    if problems.obstacle:
        return Layers(Permuted(problems.obstacle))
    alpha, folds = problems.alpha, problems.folds
    table = np.concatenate([layer_areas(alpha, y, folds) for y in _shuffled_labels(problems, PERMUTATIONS)])
    count = phase_features(problems)["response"].shape[1]
    last, first = (
        np.concatenate([out_of_fold(column[:, None], problems.labels[None], folds) for column in part.T])
        for part in (alpha[:, -count:], alpha[:, :count])
    )
    rise = auc_difference(last, first, problems.labels, folds)
    rises = table[:, -count:].mean(1) - table[:, :count].mean(1)
    # DeLong's interval takes each layer's sign as given. The permutations show what learning it adds.
    wider = t_interval(rise.value, rises[1:].std(), PERMUTATIONS - 1, rise.n, UNIT)
    if wider.low < rise.low:
        rise = wider
    return Layers(Permuted(rise, p_value(rises)), table[0], p_value(table.max(1)))


def separation(problems: Problems, alpha: np.ndarray) -> Estimate:
    """The mean of `alpha` (problems, layers), of right answers less wrong ones."""
    level = alpha.mean(1)
    return welch(level[problems.labels], level[~problems.labels], UNIT)


def transfer(run: Run, unseen: Run, category: str = "") -> Estimate:
    """AUC on `unseen`, or one category of it, of the best phase's model, fitted on all of `run`."""
    known, new = as_in_paper(run), as_in_paper(unseen)
    if known.obstacle:
        return known.obstacle
    best = by_phase(run, 0).name
    scores = predicted(phase_features(known)[best], known.labels[None], phase_features(new)[best])[0]
    kept = (new["category"] == category) | (not category)
    return auc(scores[kept], new.labels[kept], np.zeros(kept.sum(), int))
