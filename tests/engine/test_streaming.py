import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from spectral import SpectralError, StreamingSpectrum, fit_alpha

MEASURES = ("samples", "rank", "rankme", "alpha_req", "alpha", "r2", "effective_rank")


def features(samples=300, width=40, seed=0):
    return np.random.default_rng(seed).standard_normal((samples, width)) * np.arange(1, width + 1) ** -0.7


def measures(stream):
    return [getattr(stream.compute(), name) for name in MEASURES]


def rankme(matrix):
    values = np.linalg.svd(matrix, compute_uv=False)
    shares = values / values.sum() + 1e-7
    return np.exp(-(shares * np.log(shares)).sum())


@given(
    samples=st.integers(2, 1200),
    width=st.sampled_from([1, 5, 30, 140]),
    cuts=st.lists(st.integers(0, 1200), max_size=5),
    offset=st.sampled_from([0, 3, 1e6]),
)
def test_streamed_and_merged_equal_the_whole(samples, width, cuts, offset):
    whole = features(samples, width) + offset
    streamed, merged = StreamingSpectrum(), StreamingSpectrum()
    for at, part in enumerate(np.split(whole, sorted(cuts))):
        streamed.update(torch.tensor(part) if at % 2 else part)
        merged.merge(StreamingSpectrum().update(part if at % 2 else torch.tensor(part)))
    expected = pytest.approx(measures(StreamingSpectrum().update(whole)), rel=1e-6, nan_ok=True)
    assert measures(streamed) == expected
    assert measures(merged) == expected
    assert streamed.compute().rankme == pytest.approx(rankme(whole), rel=1e-6)


@pytest.mark.parametrize("shape", [(300, 140), (30, 140)])
def test_the_measures_are_those_of_the_whole_matrix(shape, device):
    whole = features(*shape) + 2
    result, fit = StreamingSpectrum().update(torch.tensor(whole, device=device)).compute(), fit_alpha(whole)
    for name in ("rank", "alpha", "r2", "effective_rank", "participation_ratio"):
        assert getattr(result, name) == pytest.approx(getattr(fit, name), rel=1e-8)
    values = np.linalg.eigvalsh(np.cov(whole.T))[::-1][: result.rank]
    assert result.eigenvalues == pytest.approx(values)
    assert result.eigenvalue_participation_ratio == pytest.approx(values.sum() ** 2 / (values**2).sum())
    assert (result.fit_first, result.fit_last) == (11, min(100, shape[0] - 1))
    k = np.arange(11, result.fit_last + 1)
    moments = np.cov(np.log(k), np.log(values[k - 1]), aweights=1 / k)
    assert result.alpha_req == pytest.approx(-moments[0, 1] / moments[0, 0])


def test_alpha_req_is_twice_alpha_on_a_power_law_and_nan_past_the_rank():
    values = np.diag(np.arange(1, 61) ** -0.6)
    stream = StreamingSpectrum().update(values).update(-values)
    assert (stream.compute().alpha, stream.compute((2, 20)).alpha_req) == pytest.approx((0.6, 1.2))
    assert math.isnan(stream.compute((59, 100)).alpha_req)


def test_a_large_mean_costs_no_digits():
    exact = np.round(features() * 1024)
    stream = StreamingSpectrum()
    for part in np.split(exact + 2.0**50, 10):
        stream.update(part)
    assert stream.compute().eigenvalues == pytest.approx(np.linalg.eigvalsh(np.cov(exact.T))[::-1], rel=1e-10)


def test_equal_samples_have_rank_0_and_rankme_1():
    result = StreamingSpectrum().update(np.tile(features(1), (50, 1))).compute()
    assert (result.rank, result.rankme) == (0, pytest.approx(1, abs=1e-4))
    assert math.isnan(StreamingSpectrum().update(np.zeros((5, 4))).compute().rankme)


def test_features_of_any_type_and_mode_are_left_unchanged():
    whole = torch.tensor(features()).bfloat16()
    later = whole[100:].double().requires_grad_()
    with torch.inference_mode():
        stream = StreamingSpectrum().update(whole[:100])
    assert measures(stream.update(later)) == pytest.approx(measures(StreamingSpectrum().update(whole)))
    assert torch.equal(later, whole[100:].double())


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (np.r_[features(2000), np.full((1, 40), np.nan)], "NaN"),
        (torch.full((2, 40), -torch.inf), "infinite"),
        (features(width=41), "width 41, and earlier ones 40"),
        (np.ones((2, 3, 40)), r"shape \(samples, width\)"),
        ([["a"]], "real numbers"),
    ],
)
def test_a_bad_batch_is_refused_and_nothing_is_lost(bad, message):
    stream = StreamingSpectrum().update(features())
    before = stream.compute()
    with pytest.raises(SpectralError, match=message):
        stream.update(bad)
    assert stream.compute() == before


def test_other_mistakes_are_named():
    stream = StreamingSpectrum().update(features())
    for mistake, message in [
        (StreamingSpectrum().compute, "at least 2 samples"),
        (lambda: stream.compute((0, 100)), "counted from 1"),
        (lambda: stream.merge(features()), "Only a StreamingSpectrum"),
        (stream.across_ranks, "no ranks"),
        (StreamingSpectrum().update(torch.tensor(features() * 1e200)).compute, "overflow"),
    ]:
        with pytest.raises(SpectralError, match=message):
            mistake()


RANK = """
import sys, numpy as np, torch, torch.distributed as dist, spectral
rank = int(sys.argv[1])
dist.init_process_group("gloo", init_method=sys.argv[2], rank=rank, world_size=2)
whole = np.random.default_rng(0).standard_normal((500, 140)) + np.arange(500)[:, None] / 100 + 1e6
expected = spectral.StreamingSpectrum().update(whole).compute()
for cut in (0, 123, 500):
    share = np.split(whole, [cut])[rank]
    stream = spectral.StreamingSpectrum().update(torch.tensor(share) if rank else share)
    merged = stream.across_ranks().compute()
    assert (merged.samples, stream.samples) == (500, len(share))
    np.testing.assert_allclose(merged.eigenvalues, expected.eigenvalues, rtol=1e-10)
    np.testing.assert_allclose(merged.rankme, expected.rankme, rtol=1e-9)
model, batches = torch.nn.Sequential(torch.nn.Identity()), torch.tensor(whole).split(100)
table = spectral.profile_dataset(model, batches[rank::2], modules="0", distributed=True)
np.testing.assert_allclose(table["eigenvalues"][0], expected.eigenvalues, rtol=1e-10)
with np.testing.assert_raises_regex(spectral.SpectralError, "no batches on 1 of the ranks"):
    spectral.profile_dataset(model, batches[:rank], modules="0", distributed=True)
dist.destroy_process_group()
"""


def test_two_ranks_merge_exactly(tmp_path):
    meeting = (tmp_path / "meeting").as_uri()
    ranks = [subprocess.Popen([sys.executable, "-c", RANK, str(rank), meeting]) for rank in (0, 1)]
    try:
        assert [rank.wait(120) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
