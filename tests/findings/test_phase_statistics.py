"""The statistics behind the claims on the phase suite: their unit, their error rate and their prefixes."""

from dataclasses import replace

import numpy as np
import pytest
from planted_phase import CATEGORIES, by_length, in_reasoning, planted_run
from scipy import stats
from synthetic import run_of

from spectral.analysis.estimate import Estimate
from spectral.evidence.spans import Landmarks
from spectral.findings.phase import compression, reversal, scaling, taxonomy
from spectral.harness import rules

REASONING = np.array(CATEGORIES) == "reasoning"


def null_run(rng, spreads, tasks=2, layers=3):
    """No effect. Tasks of a type share most of their noise, and all the layers of a task do."""
    spread = np.where(REASONING, *spreads)

    def alpha():
        by_task = np.repeat(spread * rng.normal(size=len(spread)), tasks)
        by_task += 0.05 * rng.normal(size=len(by_task))
        return 1 + by_task[:, None] + 0.02 * rng.normal(size=(len(by_task), layers))

    labels = {"category": np.repeat(CATEGORIES, tasks), "kind": np.repeat(np.arange(len(spread)), tasks)}
    return run_of(labels | {f"alpha.{span}": alpha() for span in ("whole", "prompt", "response")})


def null_slope(rng, spreads):
    keys = ["qwen0p5b", "qwen1p5b", "qwen3b", "qwen7b"]
    return scaling.size_line(dict(zip(keys, rng.normal(size=4) * np.tile(spreads, 2), strict=True))).slope


@pytest.mark.parametrize(
    ("statistic", "spreads"),
    [
        (lambda rng, spreads: compression.delta(null_run(rng, spreads)), (0.3, 0.3)),
        (lambda rng, spreads: compression.delta(null_run(rng, spreads)), (0.1, 0.5)),
        (lambda rng, spreads: compression.delta(null_run(rng, spreads)), (0.5, 0.1)),
        (lambda rng, spreads: taxonomy.shift(null_run(rng, spreads)), (0.1, 0.5)),
        (
            lambda rng, spreads: reversal.reversal(null_run(rng, spreads), null_run(rng, spreads)).rise,
            (0.1, 0.5),
        ),
        (null_slope, (0.1, 0.3)),
    ],
    ids=["equal", "noisy recall", "noisy reasoning", "shift", "rise", "slope"],
)
def test_of_2000_null_data_sets_at_most_70_are_supported(statistic, spreads):
    rng = np.random.default_rng(0)
    supported = sum(rules.direction(statistic(rng, spreads), -1).verdict == "supported" for _ in range(2000))
    assert 15 <= supported <= 70


def test_delta_is_welchs_test_on_type_means():
    run = null_run(np.random.default_rng(1), (0.1, 0.4))
    means = run["alpha.whole"].reshape(len(CATEGORIES), -1).mean(1)
    expected = stats.ttest_ind(means[:13], means[13:19], equal_var=False).confidence_interval()
    found = compression.delta(run)
    assert (found.low, found.high) == pytest.approx(expected)
    assert (found.n, found.unit) == (19, "task types")


def test_more_layers_or_repeated_tasks_do_not_narrow_the_interval():
    run = null_run(np.random.default_rng(2), (0.2, 0.2))
    more = {name: np.repeat(array, 3, axis=0) for name, array in run.arrays.items()}
    more["alpha.whole"] = np.tile(more["alpha.whole"], 5)
    assert compression.delta(run_of(more)).low == pytest.approx(compression.delta(run).low)


def test_a_pair_is_matched_by_type_whatever_the_order_and_depth():
    base = planted_run(noise=0.5)
    tuned = planted_run(in_reasoning(0.2), noise=0.501, layers=5, keep=slice(None, 3, -1))
    rise = reversal.reversal(base, tuned).rise
    assert rise.n == 17
    assert (rise.low, rise.high) == pytest.approx((0.2, 0.2), abs=0.01)


@pytest.mark.parametrize(("long_tasks", "tokens"), [(6, 64), (5, 16)])
def test_the_prefix_is_the_longest_that_half_of_each_category_reach(long_tasks, tokens):
    run = planted_run(lengths={"factual": Landmarks(2, 12, 200, 200, 200)})
    run["unlooped_length"][26:38] = [54] * long_tasks + [21] * (12 - long_tasks)
    assert compression.common_prefix([run]) == tokens
    assert compression.common_prefix([run, planted_run()]) == min(tokens, 32)


def test_tasks_that_loop_within_the_prefix_are_left_out():
    run = planted_run(noise=0)
    run["unlooped_length"][26] = 0
    run["alpha.question_32"][26] = run["alpha.response_32"][26] = 9
    assert compression.matched_delta(run).value == compression.matched_delta(run, "response").value == 0
    details = compression.controls(run)
    assert details["share of factual tasks kept"] == pytest.approx(11 / 12)
    assert details["equal counts, loops in"] == pytest.approx(-8 / 12)


def test_short_responses_are_named_as_the_reason():
    run = planted_run(lengths={"factual": Landmarks(2, 12, 5, 5, 5)})
    found = compression.matched_delta(run, "response")
    assert replace(found, value=0) == Estimate(0, unit="task types", reason=found.reason)
    assert "within 8 tokens" in found.reason


def test_the_details_show_the_baseline_and_the_printed_estimator():
    details = compression.context(planted_run(by_length(1), noise=0))
    assert details["random less factual"] == pytest.approx(np.log(120 / 52))
    assert details["Δα of those tasks, our estimator"] == pytest.approx(np.log(240 / 52))
    assert details["Δα, estimator as printed"] == pytest.approx(2 * np.log(240 / 52))
