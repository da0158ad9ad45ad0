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


def _shuffled_labels(problems: Problems, permutations: int) -> list[np.ndarray]:
    return [
        problems.labels[order] for order in orders(problems.folds, permutations, np.random.default_rng(SEED))
    ]


@dataclass(frozen=True)
class Phases:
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
    features = {name: problems.alpha[:, columns] for name, columns in problems.phases.items()}
    table = np.array(
        [
            np.concatenate([areas(out_of_fold(x, labels, folds), labels, folds) for labels in batches])
            for x in features.values()
        ]
    )
    aucs = dict(zip(features, table[:, 0].tolist(), strict=True))
    name = max(aucs, key=aucs.__getitem__)
    scores = out_of_fold(features[name], problems.labels[None], folds)[0]
    return Phases(Permuted(auc(scores, problems.labels, folds), p_value(table.max(0))), name, aucs)


@dataclass(frozen=True)
class Layers:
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
    alpha, folds = problems.alpha[:, : problems.layers], problems.folds
    table = np.concatenate([layer_areas(alpha, y, folds) for y in _shuffled_labels(problems, PERMUTATIONS)])
    count = len(problems.phases["response"])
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


def separation(problems: Problems, columns: np.ndarray | slice) -> Estimate:
    """Mean α over `columns`, of right answers less wrong ones."""
    level = problems.alpha[:, columns].mean(1)
    return welch(level[problems.labels], level[~problems.labels], UNIT)


def transfer(run: Run, unseen: Run, category: str = "") -> Estimate:
    """AUC on `unseen`, or one category of it, of the best phase's model, fitted on all of `run`."""
    known, new = as_in_paper(run), as_in_paper(unseen)
    if known.obstacle:
        return known.obstacle
    columns = known.phases[by_phase(run, 0).name]
    scores = predicted(known.alpha[:, columns], known.labels[None], new.alpha[:, columns])[0]
    kept = (new["category"] == category) | (not category)
    return auc(scores[kept], new.labels[kept], np.zeros(kept.sum(), int))
