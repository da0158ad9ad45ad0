"""The engine against stock calls and peer libraries, and the machine's own limits."""

import alternatives
import numpy as np
import pytest
import torch
from alternatives import LOOP, STOCK

import spectral
from spectral.evidence.timings import RECIPE

HEADLINE = (28, 200, 3584)


def lifelike(device, layers, tokens, hidden):
    """A power-law spectrum, a common mean and a large first token, as real states have."""
    noise = torch.randn(layers, tokens + 1, hidden, generator=torch.Generator().manual_seed(0))
    states = (noise[:, 1:] + 3 * noise[:, :1]) * torch.arange(1, hidden + 1) ** -0.6
    states[:, 0] *= 100
    return states.to(device)


def named(shape):
    return " × ".join(map(str, shape))


@pytest.mark.parametrize(
    "shape",
    [
        HEADLINE,
        (30, 10, 576),
        (80, 10, 8192),
        (30, 64, 576),
        (8, 576, 576),
        (8, 500, 2048),
        (4, 4096, 576),
        (2, 1024, 8192),
        (1, 4096, 4096),
    ],
    ids=named,
)
def test_span(race, device, shape):
    states = lifelike(device, *shape)
    baselines = {STOCK: lambda: alternatives.stock(states)}
    if shape == HEADLINE or device.type == "cuda":
        baselines[LOOP] = lambda: [alternatives.stock(layer) for layer in states]
    if shape in (HEADLINE, (30, 64, 576), (8, 500, 2048)):
        baselines |= {RECIPE: lambda: alternatives.recipe(states), **alternatives.peers(states)}
    huge = min(shape[1:]) > 2000
    race(
        f"α of a span, {named(shape)}",
        lambda: spectral.fit_alpha(states),
        baselines,
        rounds=1 if huge else 7,
        warm_up=not huge,
    )


@pytest.mark.parametrize(
    "shape", [(28, 500, 3584), (28, 5000, 3584), (30, 64, 576), (30, 500, 576), (2, 4096, 8192)], ids=named
)
def test_windows(race, device, shape):
    states = lifelike(device, *shape)
    long = shape[1] == 5000
    baselines = {} if long else {STOCK: lambda: alternatives.stock_windows(states)}
    race(
        f"α of all windows, {named(shape)}",
        lambda: spectral.window_alpha(states),
        baselines,
        rounds=3 if long else 5,
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_matrix_products(race, device, dtype):
    x = torch.randn(2048, 2048, dtype=getattr(torch, dtype), device=device)
    product = lambda: x @ x  # noqa: E731
    if device.type == "cpu":  # In the library that our own code uses for this type.
        y = x.to_mkldnn() if dtype == "float32" else x.numpy().copy()
        product = (
            (lambda: torch.nn.functional.linear(y, y)) if dtype == "float32" else lambda: np.dot(x.numpy(), y)
        )
    race(f"Matrix product, {dtype}", product, limit="GFLOP/s", amount=2 * 2048**3 / 1e9)


def test_memory_bandwidth(race, device):
    x = torch.ones(2**28, device=device)
    race("Reading memory", x.sum, limit="GB/s", amount=x.nbytes / 1e9)
