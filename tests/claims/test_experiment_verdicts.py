"""The experiments on adaptive compute and on moving α can come out every way."""

import numpy as np
import pytest
from spectral.claims import test_adaptive, test_intervention
from synthetic import answer_of, judge, run_of, subject_of

from spectral.findings.answers import adaptive
from spectral.findings.answers.adaptive import ALPHA, RANDOM, VOTE

pytestmark = pytest.mark.filterwarnings("error")
S, R, N = "supported", "refuted", "inconclusive"
SCORES = ("chance.alpha", "chance.best", "refitted_logit", "mean_logprob")


def sampled(problems=600, *, within=0.0, between=0.0, seed=0, **overrides):
    """Scores follow each attempt's label by `within`, and its problem's ease by `between`."""
    rng = np.random.default_rng(seed)
    ease = rng.random((problems, 1))
    right = rng.random((problems, 5)) < ease
    scores = 1 / (1 + np.exp(-(within * right + between * (ease - 0.5) + rng.normal(size=right.shape))))
    arrays = dict.fromkeys(SCORES, scores) | {
        "right": right,
        "answer": np.where(right, 0, rng.integers(1, 5, right.shape)),
        "length": rng.integers(50, 100, right.shape) + (200 * (1 - ease)).astype(int),
        "mean_alpha": -scores,
    }
    return run_of(arrays | overrides, suite="adaptive", best="probe", base_rate=0.5)


def model(**runs):
    return subject_of("granite350m", **runs)


@pytest.mark.parametrize(("within", "problems", "verdict"), [(5, 600, S), (0, 600, R), (1, 40, N)])
def test_choosing_by_alpha_gives_each_verdict(within, problems, verdict):
    assert answer_of(test_adaptive, [model(adaptive=sampled(problems, within=within))]).verdict == verdict


def test_a_signal_of_hard_problems_does_not_rank_one_problems_samples():
    hard, ranking = sampled(3000, between=8), sampled(3000, within=1)
    assert [judge(test_adaptive.test_within, model(adaptive=run)).verdict for run in (hard, ranking)] == [
        R,
        S,
    ]


def test_ties_are_shared_and_a_sample_with_no_answer_is_never_preferred():
    answers = np.array([[0, 0, 0, 1, 1], [0, 0, 1, 1, 2], [0, -1, -1, -1, 0], [0, -1, -1, -1, -1]])
    run = sampled(4, answer=answers, right=answers == 0, **{"chance.alpha": np.tile([0, 3, 1, 2, 0], (4, 1))})
    found = {rule: adaptive.chosen(run, rule, [1, 2, 3, 4]).tolist() for rule in (VOTE, RANDOM, ALPHA)}
    assert found == {VOTE: [0.5, 0, 1, 0], RANDOM: [0.5, 0.25, 1, 0], ALPHA: [1, 1, 1, 0]}


def test_a_weighted_vote_adds_up_the_chances_of_each_answer():
    answers = np.array([[0, 0, 0, 1, 2]] * 2)
    chances = np.array([[0, 0.3, 0.3, 0.5, 0.1], [0, 0.2, 0.2, 0.5, 0.1]])
    run = sampled(2, answer=answers, right=answers == 0, **{"chance.best": chances})
    assert adaptive.chosen(run, next(iter(adaptive.WEIGHTED)), [1, 2, 3, 4]).tolist() == [1, 0]


def test_retrying_the_doubtful_is_compared_at_equal_tokens():
    run = sampled(within=3, between=3)
    tokens, accuracy = adaptive.retrying(run, ALPHA)
    at_random = np.interp(tokens[300], tokens[[0, -1]], accuracy[[0, -1]])
    found = adaptive.retrying_the_doubtful(run, ALPHA)
    assert found.value == pytest.approx(accuracy[300] - at_random) and found.low > 0
    useless = [adaptive.retrying_the_doubtful(sampled(seed=seed), ALPHA) for seed in range(200)]
    assert 0.9 < np.mean([one.low < 0 < one.high for one in useless]) < 0.99


def adapted(shift=0.15, lost=0.0, changed=0.05):
    """Each adapter changes a share of the grades at random, and the moving ones lose a share of the right."""
    rng = np.random.default_rng(0)
    base = rng.random(200) < 0.5
    right = [
        base,
        *((base ^ (rng.random(200) < changed)) & (rng.random(200) >= loss) for loss in (lost, lost, 0)),
    ]
    alpha = 1 + np.array([0, shift, -shift, 0])[:, None, None] + rng.normal(0, 0.05, (4, 200, 6))
    arrays = {"right": right, "response_alpha": alpha, "kl": np.zeros(4), "length": np.ones((4, 200))}
    return run_of(arrays, suite="adapters")


@pytest.mark.parametrize(
    ("truth", "verdict"), [({}, S), ({"shift": 0.05}, R), ({"lost": 0.6}, R), ({"lost": 0.2}, N)]
)
def test_the_intervention_gives_each_verdict(truth, verdict):
    assert answer_of(test_intervention, [model(adapters=adapted(**truth))]).verdict == verdict
