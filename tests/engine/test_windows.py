import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from planted import reference_track

import spectral
from spectral.engine.arrays import SOLVER_BATCH, WORKSPACE_BYTES
from spectral.live.stream import BUFFER, WindowStream

rngs = st.integers(0, 2**32).map(np.random.default_rng)


@pytest.fixture(autouse=True)
def smallest_buffer(monkeypatch):
    monkeypatch.setattr("spectral.live.stream._SPARE_BYTES", 0)


def lifelike(rng, *shape):
    """A large common mean, a far larger first token, and a stretch that stands still."""
    states = rng.normal(size=shape) + 300 * rng.normal(size=shape[-1])
    states[..., 0, :] += 3e3 * rng.normal(size=shape[-1])
    states[..., 30:45, :] = states[..., 30:31, :]
    return torch.tensor(states, dtype=torch.float32)


@given(rngs, st.integers(1, 90), st.integers(2, 40), st.integers(4, 24))
def test_every_window_agrees_with_a_float64_svd(device, rng, tokens, hidden, window):
    states = lifelike(rng, 2, tokens, hidden)
    track = spectral.window_alpha(states.to(device), window)
    assert track.shape == (2, max(0, tokens - window + 1))
    np.testing.assert_allclose(track.cpu(), [reference_track(x, window) for x in states], rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "window"),
    [((70, 47, 60), 10), ((1, 1400, 120), 10), ((3, 170, 3000), 4), ((2, 260, 30), 24), ((1, 215, 40), 110)],
)
def test_windows_in_their_hundreds_agree_with_a_float64_svd(device, shape, window):
    states = lifelike(np.random.default_rng(0), *shape)
    states[:, -3] = states[:, -6]
    track = spectral.window_alpha(states.to(device), window).cpu()
    np.testing.assert_allclose(track[-1], reference_track(states[-1], window), rtol=0, atol=1e-7)
    np.testing.assert_allclose(track[0, :40], reference_track(states[0, : 39 + window], window), atol=1e-7)


def test_ill_conditioned_windows_fall_back_to_an_svd(device):
    rng = np.random.default_rng(0)
    states = rng.normal(size=(60, 9)) * np.logspace(0, -4.7, 9) @ np.linalg.qr(rng.normal(size=(9, 9)))[0]
    track = spectral.window_alpha(torch.tensor(states, device=device))
    np.testing.assert_allclose(track.cpu(), reference_track(states, 10), rtol=0, atol=1e-7)


@given(rngs, st.integers(4, 14), st.floats(0, 0.6), st.lists(st.integers(1, 70), min_size=1, max_size=6))
def test_streamed_equals_offline_for_any_padding_and_chunking(device, rng, window, padding, chunks):
    states = lifelike(rng, 3, 2, sum(chunks), 24).to(device)
    valid = torch.tensor(rng.random((3, sum(chunks))) >= padding, device=device)
    fed = states.masked_fill(~valid[:, None, :, None], torch.nan)
    stream = WindowStream(2, window)
    for part, mask in zip(fed.split(chunks, 2), valid.split(chunks, 1), strict=True):
        if part.shape[2] > BUFFER:
            for layer in range(2):
                stream.push_layer(layer, part[:, layer], mask)
        else:
            stream.push(part.unbind(1), None if mask.all() else mask)
        if rng.random() < 0.3:
            stream.read()
    alpha, tokens = stream.read()
    assert torch.equal(tokens, valid)
    expected = torch.full_like(alpha, torch.nan)
    for row in range(3):
        places = valid[row].nonzero()[:, 0]
        expected[row, :, places[window - 1 :]] = spectral.window_alpha(states[row][:, places], window)
    np.testing.assert_allclose(alpha.cpu(), expected.cpu(), rtol=0, atol=1e-6)


def test_nothing_drifts_in_ten_thousand_tokens(device):
    states = (1e3 + torch.randn(1, 1, 10_000, 16, generator=torch.Generator().manual_seed(0)).cumsum(2)).to(
        device
    )
    stream = WindowStream(1, 10)
    for token in states.split(1, 2):
        stream.push(token.unbind(1))
    assert len(stream._states) == 9 + BUFFER
    alpha = stream.read()[0][0, 0].cpu()
    np.testing.assert_allclose(alpha[9:], spectral.window_alpha(states)[0, 0].cpu(), rtol=0, atol=1e-9)
    np.testing.assert_allclose(alpha[-20:], reference_track(states[0, 0, -29:], 10), rtol=0, atol=1e-9)


def test_a_stream_reports_non_finite_states_only_when_it_is_read(device):
    stream = WindowStream(1, 4)
    for _ in range(2):
        stream.push([torch.full((1, BUFFER, 8), torch.inf, device=device)])
    for _ in range(2):
        with pytest.raises(ValueError, match="NaN or infinite"):
            stream.read()


def test_a_stream_on_an_accelerator_reads_no_value_before_it_is_read():
    # A meta tensor has no values, so anything that would wait for a GPU raises here.
    stream, valid = WindowStream(2, 10), torch.ones(3, 60, dtype=torch.bool, device="meta")
    for layer in range(2):
        stream.push_layer(layer, torch.empty(3, 60, 16, device="meta"), valid)
    for _ in range(2 * BUFFER + 1):
        stream.push([torch.empty(3, 1, 16, device="meta")] * 2, valid[:, :1])
    assert len(stream._unsolved) == 3


def test_working_memory_does_not_follow_the_length():
    def peak(tokens):
        states = np.random.default_rng(0).standard_normal((2, tokens, 64), np.float32)
        tracemalloc.start()
        result = spectral.window_alpha(states)
        used = tracemalloc.get_traced_memory()[1] - result.nbytes
        tracemalloc.stop()
        return used

    assert peak(20_000) < 2.1 * peak(2_000)  # Two threads may, or may not, peak together.


def test_a_gpus_solver_is_given_a_bounded_number_of_matrices(monkeypatch):
    monkeypatch.setattr("spectral.engine.arrays._HOST_DEVICES", ())
    batches, solver = [], torch.linalg.eigvalsh
    monkeypatch.setattr(torch.linalg, "eigvalsh", lambda grams: batches.append(len(grams)) or solver(grams))
    states = torch.randn(28, 60, 8, generator=torch.Generator().manual_seed(0))
    spectral.window_alpha(states, 30)
    spectral.window_alpha(states)
    spectral.fit_alpha(states.reshape(-1, 3, 8))
    assert max(batches) == SOLVER_BATCH and SOLVER_BATCH * 2**20 < WORKSPACE_BYTES


@pytest.mark.parametrize("window", [3, -1, 10.5])
def test_a_window_that_cannot_be_fitted_is_refused(window):
    with pytest.raises(spectral.SpectralError, match="at least 4 tokens"):
        spectral.window_alpha(np.ones((20, 8)), window)
