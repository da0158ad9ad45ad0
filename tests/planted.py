"""Matrices that are planted or lifelike, and a second, plain implementation of the estimator."""

import numpy as np
import torch
from hypothesis import strategies as st

rngs = st.integers(0, 2**32).map(np.random.default_rng)


def planted(values, tokens, hidden, rng):
    """(tokens, hidden) states whose centred singular values are `values`."""
    left = rng.normal(size=(tokens, len(values)))
    left = np.linalg.qr(left - left.mean(0))[0]
    right = np.linalg.qr(rng.normal(size=(hidden, len(values))))[0]
    return (left * values) @ right.T


def reference_values(states):
    x = states.double().cpu().numpy() if torch.is_tensor(states) else np.asarray(states, float)
    x = x - x[0]
    return np.linalg.svd(x - x.mean(0), compute_uv=False)[: min(len(x) - 1, x.shape[1])]


def reference_alpha(states):
    values = reference_values(states)
    values = values[values > 1e-6 * values[0]] if len(values) else values
    return (
        -np.polyfit(np.log(np.arange(1, len(values) + 1)), np.log(values), 1)[0]
        if len(values) > 2
        else np.nan
    )


def at_the_cut(states):
    values = reference_values(states)
    return bool(np.isclose(values, 1e-6 * values[0], rtol=1e-3, atol=0).any())


def reference_track(states, window):
    return np.array([reference_alpha(states[at : at + window]) for at in range(len(states) - window + 1)])


def lifelike(rng, *shape):
    """A large common mean, a far larger first token, and a stretch that stands still."""
    states = rng.normal(size=shape) + 300 * rng.normal(size=shape[-1])
    states[..., 0, :] += 3e3 * rng.normal(size=shape[-1])
    states[..., 30:45, :] = states[..., 30:31, :]
    return torch.tensor(states, dtype=torch.float32)
