import math

import numpy as np
import pytest
from scipy import stats

from spectral.analysis.estimate import jackknife, line, mean, welch

X, Y = np.random.default_rng(0).normal(size=(2, 9))


def ends(estimate):
    return pytest.approx((estimate.low, estimate.high))


def test_mean_is_students_interval_over_the_finite_values():
    estimate = mean([*X, math.nan, math.inf], "seeds")
    assert stats.ttest_1samp(X, 0).confidence_interval() == ends(estimate)
    assert (estimate.n, estimate.unit) == (9, "seeds")


def test_welch_agrees_with_scipy():
    expected = stats.ttest_ind(X, 5 * Y[:4], equal_var=False)
    estimate = welch(X, 5 * Y[:4], "types")
    assert expected.confidence_interval() == ends(estimate)
    assert estimate.df == pytest.approx(expected.df)


def test_line_agrees_with_scipy():
    expected, found = stats.linregress(X, Y), line([*X, 1.0], [*Y, math.nan], "models")
    assert stats.t.interval(0.95, 7, expected.slope, expected.stderr) == ends(found.slope)
    assert (found.intercept, found.r2) == pytest.approx((expected.intercept, expected.rvalue**2))


def test_the_jackknife_of_a_mean_is_students_interval():
    assert stats.ttest_1samp(X, 0).confidence_interval() == ends(jackknife(np.mean, X, "segments"))


DEGENERATE = {
    "no values": lambda: mean([], "units"),
    "one value": lambda: mean([1.0, math.nan], "units"),
    "equal values": lambda: mean([2.0] * 3, "units"),
    "equal values whose mean rounds": lambda: mean([0.1] * 3, "units"),
    "one in a group": lambda: welch([1.0], X, "units"),
    "an empty group": lambda: welch([], X, "units"),
    "constant groups": lambda: welch([0.1] * 3, [0.7] * 6, "units"),
    "two points": lambda: line([0, 1], [0, 1], "units").slope,
    "one x": lambda: line([1, 1, 1], [0, 1, 2], "units").slope,
    "no points": lambda: line([], [], "units").slope,
    "two units": lambda: jackknife(np.mean, [1.0, 2.0], "units"),
    "undefined without one": lambda: jackknife(lambda x: 1.0 if 3 in x else math.nan, [1, 2, 3], "units"),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_data_has_a_reason_in_place_of_an_interval(case):
    estimate = DEGENERATE[case]()
    assert not estimate.has_interval
    assert "units" in estimate.reason
