"""The AUC that α adds to a baseline, with its phase or layer chosen inside the folds and the permutations.

In each fold the baseline is fitted first. α is stripped of what the baseline's inputs explain, and a second
logistic regression adds the rest to the baseline's logits. So α earns nothing by restating the baseline with
less noise, and under the null hypothesis what is left of it can be shuffled among the problems.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import expit

from spectral.analysis.auc import UNIT, areas, auc, auc_difference
from spectral.analysis.estimate import Estimate, t_interval, too_few
from spectral.analysis.folds import orders, out_of_fold, predicted, splits
from spectral.analysis.logistic import fit_logistic, logits, scaler, with_intercept
from spectral.analysis.permutation import PERMUTATIONS, SEED, Permuted, p_value
from spectral.findings.answers.problems import Problems, baselines, hindsight, interactions

_STEADYING = 0.1
"""A ridge too slight to matter, except for a task type whose lengths hardly vary."""


@dataclass(frozen=True)
class Gain:
    gain: Permuted
    baseline: Estimate
    joint: Estimate
    """The AUC with α."""
    within_type: Estimate
    """The same, over pairs of one task type."""
    scores: np.ndarray
    """Each problem's held-out logit, with α."""


@dataclass(frozen=True)
class _Fold:
    train: np.ndarray
    held: np.ndarray
    offset: np.ndarray
    """The baseline's logits, for all the problems."""
    rest: np.ndarray
    """What is left of α, likewise."""


def _fold(
    alpha: np.ndarray,
    known: np.ndarray,
    more: np.ndarray,
    labels: np.ndarray,
    split: tuple[np.ndarray, np.ndarray],
) -> _Fold:
    train, held = split
    inputs = np.hstack([known, more])
    inputs, scaled = scaler(inputs[train])(inputs), scaler(alpha[train])(alpha)
    gram = inputs[train].T @ inputs[train] + _STEADYING * np.eye(inputs.shape[1])
    rest = scaled - inputs @ np.linalg.solve(gram, inputs[train].T @ scaled[train])
    return _Fold(train, held, predicted(known[train], labels[None, train], known)[0], rest)


def _candidates(problems: Problems) -> list[np.ndarray]:
    return [*problems.phases.values(), *np.arange(problems.layers)[:, None]]


def _held_out(fold: _Fold, candidates: list[np.ndarray], labels: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Joint logits (orders, held-out problems). Labels move with their baseline, and α stays in place."""
    seen, unseen = order[:, fold.train], order[:, fold.held]
    rest, chance = fold.rest[fold.train], expit(fold.offset)
    # Laplace's approximation to each candidate's marginal likelihood: its score test, less a price for size.
    slopes = (labels - chance)[seen] @ rest
    information = (chance * (1 - chance))[fold.train].mean() * rest.T @ rest + np.eye(rest.shape[1])
    merits = []
    for columns in candidates:
        block, slope = information[np.ix_(columns, columns)], slopes[:, columns]
        merits.append(np.vecdot(slope @ np.linalg.inv(block), slope) - np.linalg.slogdet(block)[1])
    chosen, scores = np.argmax(merits, axis=0), fold.offset[unseen]
    for at in np.unique(chosen):
        sets, columns = seen[chosen == at], candidates[at]
        weights = fit_logistic(rest[:, columns], labels[sets], fold.offset[sets])
        scores[chosen == at] += logits(weights, fold.rest[np.ix_(fold.held, columns)])
    return scores


def _cross_validated(problems: Problems, known: np.ndarray, more: np.ndarray, permutations: int) -> Gain:
    labels, groups = problems.labels, problems.folds
    folds = [_fold(problems.alpha, known, more, labels, split) for split in splits(groups)]
    joint, without = np.empty((2, len(labels)))
    statistics: list[np.ndarray] = []
    for order in orders(groups, permutations, np.random.default_rng(SEED)):
        scores = np.empty(order.shape)
        for fold in folds:
            scores[:, fold.held] = _held_out(fold, _candidates(problems), labels, order)
            without[fold.held] = fold.offset[fold.held]
        if not statistics:
            joint = scores[0]
        # The baseline's own AUC is the same in every order, so the joint AUC ranks them as the gain does.
        statistics.append(areas(scores, labels[order], groups))
    cells = np.unique(np.char.add(groups.astype(str), problems["kind"]), return_inverse=True)[1]
    return Gain(
        Permuted(
            auc_difference(joint[None], without[None], labels, groups), p_value(np.concatenate(statistics))
        ),
        auc(without, labels, groups),
        auc(joint, labels, groups),
        auc(joint, labels, cells),
        joint,
    )


def _impossible(reason: Estimate) -> Gain:
    return Gain(Permuted(reason), reason, reason, reason, np.empty(0))


def _together(problems: Problems) -> np.ndarray:
    return np.hstack(list(baselines(problems).values()))


@cache
def over_baseline(problems: Problems, permutations: int = PERMUTATIONS, *, afterwards: bool = False) -> Gain:
    """Over task type, lengths and log-probability; `afterwards` adds those of the whole response."""
    if problems.obstacle:
        return _impossible(problems.obstacle)
    known = np.hstack([_together(problems), hindsight(problems)]) if afterwards else _together(problems)
    return _cross_validated(problems, known, interactions(problems), permutations)


@cache
def alpha_alone(problems: Problems, permutations: int = PERMUTATIONS) -> Gain:
    """Over a baseline that knows nothing."""
    if problems.obstacle:
        return _impossible(problems.obstacle)
    nothing = np.empty((len(problems.labels), 0))
    return _cross_validated(problems, nothing, nothing, permutations)


def each_baseline(problems: Problems) -> dict[str, Estimate]:
    """The cross-validated AUC of each baseline alone."""
    if problems.obstacle:
        return {}
    labels, folds = problems.labels, problems.folds
    return {
        name: auc(out_of_fold(known, labels[None], folds)[0], labels, folds)
        for name, known in baselines(problems).items()
    }


def transferred(known: Problems, new: Problems) -> Gain:
    """Fitted on `known` and tried on `new`, whose task types the baseline has never met."""
    if known.obstacle:
        return _impossible(known.obstacle)
    inputs = np.vstack(
        [np.hstack([x["lengths"], x["log-probability"]]) for x in map(baselines, (known, new))]
    )
    labels = np.concatenate([known.labels, new.labels])
    everyone = np.arange(len(labels))
    split = everyone[: len(known.labels)], everyone[len(known.labels) :]
    fold = _fold(np.vstack([known.alpha, new.alpha]), inputs, inputs[:, :0], labels, split)
    joint, without = _held_out(fold, _candidates(known), labels, everyone[None]), fold.offset[None, fold.held]
    together = np.zeros(len(new.labels), int)
    return Gain(
        Permuted(auc_difference(joint, without, new.labels, together)),
        auc(without[0], new.labels, together),
        auc(joint[0], new.labels, together),
        auc(joint[0], new.labels, np.unique(new["kind"], return_inverse=True)[1]),
        joint[0],
    )


def adjusted_separation(problems: Problems) -> Estimate:
    """Mean α of right answers less wrong ones, at equal baseline inputs, with a robust standard error."""
    if problems.obstacle:
        return problems.obstacle
    level = problems.alpha[:, : problems.layers].mean(1)
    kept = np.isfinite(level)
    inputs = np.hstack([_together(problems), interactions(problems)])
    design = with_intercept(scaler(inputs)(inputs))[kept]
    both = np.column_stack([problems.labels, level])[kept]
    solution, _, rank, _ = np.linalg.lstsq(design, both, rcond=1e-9)
    right, level = (both - design @ solution).T
    n, size = len(level), right @ right
    if n - rank < 3:
        return too_few(n, UNIT)
    if size < 1e-9:
        return Estimate(np.nan, n=n, unit=UNIT, reason="the baseline's inputs fix the label")
    value, df = right @ level / size, int(n - rank - 1)
    return t_interval(
        value, np.sqrt(np.square(right * (level - value * right)).sum() * n / df) / size, df, n, UNIT
    )
