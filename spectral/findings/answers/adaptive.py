"""Spending more tokens on a problem: choosing among its samples, and choosing which problems to retry.

The arrays of an `adaptive` run are (problems, attempts): a greedy response, and then the samples.
"""

from itertools import combinations

import numpy as np

from spectral.analysis.auc import UNIT, areas
from spectral.analysis.estimate import Estimate, mean
from spectral.evidence.format import Run

VOTE, RANDOM, ALPHA, BEST = "majority vote", "a random sample", "α", "the best signal"
LONGEST, REFITTED, LOWEST = "the longest", "α refitted on the samples", "the lowest α"
_SCORES = {
    ALPHA: ("chance.alpha", +1),
    BEST: ("chance.best", +1),
    "the likeliest": ("mean_logprob", +1),
    "the shortest": ("length", -1),
    LONGEST: ("length", +1),
    REFITTED: ("refitted_logit", +1),
    LOWEST: ("mean_alpha", -1),
}
RULES = (VOTE, RANDOM, *_SCORES)
WEIGHTED = {f"a vote weighted by {rule}": _SCORES[rule][0] for rule in (BEST, ALPHA)}


def samples(run: Run) -> list[int]:
    """The attempts that are not greedy."""
    return list(range(1, run["right"].shape[1]))


def _scores(run: Run, rule: str, attempts: list[int]) -> np.ndarray:
    answers = run["answer"][:, attempts]
    if rule in _SCORES:
        name, sign = _SCORES[rule]
        scores = sign * run[name][:, attempts]
    else:
        weights = run[WEIGHTED[rule]][:, None, attempts] if rule in WEIGHTED else rule == VOTE
        scores = ((answers[:, :, None] == answers[:, None]) * weights).sum(2)
    return np.where((answers >= 0) & np.isfinite(scores), scores, np.finfo(np.float32).min)


def chosen(run: Run, rule: str, attempts: list[int]) -> np.ndarray:
    """Whether the rule's choice among each problem's attempts is right; in a tie, the share that is."""
    scores = _scores(run, rule, attempts)
    tied = scores == scores.max(1, keepdims=True)
    return (run["right"][:, attempts] & tied).sum(1) / tied.sum(1)


def best_of(run: Run, rule: str, count: int) -> tuple[float, float]:
    """The tokens a problem and the accuracy with this many samples, averaged over every such set."""
    accuracy = np.mean([chosen(run, rule, list(some)) for some in combinations(samples(run), count)])
    return count * run["length"][:, samples(run)].mean(), accuracy


def lead(run: Run, rule: str, rival: str) -> Estimate:
    """The accuracy of one rule less that of another, on all the samples."""
    return mean(chosen(run, rule, samples(run)) - chosen(run, rival, samples(run)), UNIT)


def within_problems(run: Run, rule: str) -> Estimate:
    """The AUC among one problem's samples, averaged over the problems that have right and wrong ones."""
    right = run["right"][:, samples(run)]
    mixed = right.any(1) & ~right.all(1)
    scores = _scores(run, rule, samples(run))[mixed]
    return mean(areas(scores, right[mixed], np.zeros(right.shape[1], int)), UNIT)


def _retry(run: Run, then: str = VOTE) -> tuple[np.ndarray, np.ndarray]:
    """What each problem would cost and gain if `then` chose among its greedy response and its samples."""
    gain = chosen(run, then, [0, *samples(run)]) - run["right"][:, 0]
    return run["length"][:, samples(run)].sum(1), gain


def _doubtful_first(run: Run, rule: str) -> np.ndarray:
    return np.argsort(_scores(run, rule, [0])[:, 0], kind="stable")


def retrying(run: Run, rule: str) -> tuple[np.ndarray, np.ndarray]:
    """The tokens a problem and the accuracy, as 0, 1, 2... problems are retried, the most doubtful first."""
    order = _doubtful_first(run, rule)
    cost, gain = (np.r_[0, part[order].cumsum()] / len(order) for part in _retry(run))
    return run["length"][:, 0].mean() + cost, run["right"][:, 0].mean() + gain


def retrying_the_doubtful(run: Run, rule: str, then: str = VOTE) -> Estimate:
    """The accuracy on retrying the more doubtful half, less that on retrying at random at equal tokens."""
    (cost, gain), order = _retry(run, then), _doubtful_first(run, rule)
    retried = np.isin(np.arange(len(order)), order[: len(order) // 2])
    share = cost[retried].sum() / cost.sum()
    # The term in `cost` adds up to zero. It lets the interval allow for `share` being an estimate.
    return mean((retried - share) * (gain - cost * gain.sum() / cost.sum()), UNIT)
