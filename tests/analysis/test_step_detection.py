import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spectral.analysis.steps import HISTORY, spikes


def wandering(rng, layers, positions):
    return 1 + 0.01 * np.cumsum(rng.normal(size=(layers, positions)), axis=1)


def test_planted_jumps_are_found_where_they_are():
    track = wandering(np.random.default_rng(0), 8, 2000)
    planted = np.arange(40, 2000, 37)
    for at, sign in zip(planted, np.resize([1, -1], len(planted)), strict=True):
        track[:, at:] += 0.04 * sign
    marks = spikes(track)
    assert marks[planted].all()
    assert np.delete(marks, planted).mean() < 0.01


@pytest.mark.parametrize(("layers", "most"), [(1, 0.035), (30, 0.012)])
def test_noise_is_seldom_marked(layers, most):
    assert spikes(wandering(np.random.default_rng(1), layers, 10_000)).mean() < most


@pytest.mark.parametrize(
    "track", [np.ones((3, 99)), np.full((3, 99), np.nan), np.ones((3, 0)), np.ones((3, 1))]
)
def test_a_still_or_empty_track_has_no_spikes(track):
    assert spikes(track).tolist() == [False] * track.shape[1]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.integers(1, 200))
def test_a_mark_needs_only_the_recent_past(seed, end):
    rng = np.random.default_rng(seed)
    track = np.cumsum(rng.standard_cauchy((3, 200)), axis=1)
    track[rng.random(track.shape) < 0.1] = np.nan
    whole = spikes(track)
    assert whole.any()
    assert (spikes(track[:, :end]) == whole[:end]).all()
    assert spikes(track[:, max(0, end - HISTORY - 2) : end])[-1] == whole[end - 1]
