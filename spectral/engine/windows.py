"""α of every window of consecutive tokens.

A window's centred spectrum depends only on the steps between its tokens. Neighbouring windows share most of
those steps, so one Gram matrix of a stretch of steps holds them all as blocks; and since no mean is
subtracted or carried along, nothing cancels and nothing drifts.
"""

import math
import operator
from functools import lru_cache, partial
from typing import Any

import numpy as np

from spectral.engine.arrays import (
    Array,
    as_matrices,
    diagonal_blocks,
    in_groups,
    namespace,
    scratch,
    tile_elements,
)
from spectral.engine.fit import FEWEST, fit_spectrum
from spectral.engine.spectrum import from_gram, from_svd
from spectral.errors import SpectralError

WINDOW = 10
"""The paper's window (§3.1)."""


def checked_window(window: int) -> int:
    if not hasattr(window, "__index__") or window <= FEWEST:
        raise SpectralError(f"A window is a whole number of at least {FEWEST + 1} tokens, not {window!r}.")
    return operator.index(window)


def window_alpha(states: Array, window: int = WINDOW) -> Array:
    """α of each window: (..., tokens, hidden) -> (..., tokens - window + 1), empty if no window is full."""
    window = checked_window(window)
    matrices, restore = as_matrices(states)
    return restore(track(matrices, window))


def track(matrices: Array, window: int, wanted: Array | None = None) -> Array:
    """α of the (matrices, windows) that are `wanted`. The others are NaN, whatever their states hold."""
    count, tokens, hidden = matrices.shape
    xp = namespace(matrices)
    alpha = scratch(matrices, count, max(tokens - window + 1, 0))
    if wanted is None:
        wanted = xp.broadcast_to(xp.ones(1, dtype=xp.bool, device=matrices.device), alpha.shape)
    stretch = max(window, 2**16 // window**2)

    def fill(start: int, group: slice) -> None:
        piece, here = matrices[group, start : start + stretch + window - 1], slice(start, start + stretch)
        values, doubtful = solve_windows(step_grams(piece, window), hidden, wanted[group, here])
        places = xp.argwhere(doubtful)
        step = max(1, tile_elements(piece) // (window * max(hidden, 1)))
        for first in range(0, len(places), step):
            at, begin = places[first : first + step].T
            members = begin[:, None] + xp.arange(window, device=piece.device)
            values[at, begin] = from_svd(piece[at[:, None], members])
        alpha[group, here] = fit_spectrum(values).alpha

    for start in range(0, alpha.shape[1], stretch):
        size = min(stretch, alpha.shape[1] - start)
        cost = size * window * (4 * hidden + 1000 * window)
        in_groups(partial(fill, start), matrices, held=8 * size * window**2, cost=cost)
    return alpha


def step_grams(matrices: Array, window: int) -> Array:
    """Products of each window's steps: (matrices, windows, window - 1, window - 1). No GPU is waited for."""
    xp = namespace(matrices)
    count, tokens, hidden = matrices.shape
    windows = tokens - window + 1
    grams = scratch(matrices, count, windows, window - 1, window - 1)
    # Longer stretches compute more products that no window uses; shorter ones convert tokens more often.
    stretch = math.ceil(windows / math.ceil(windows / max(24, 2 * window)))
    rows = stretch + window - 1
    step = max(1, min(count, tile_elements(matrices) // (2 * rows * max(hidden, 1))))
    points, steps = scratch(matrices, step, rows, hidden), scratch(matrices, step, rows - 1, hidden)
    for first in range(0, count, step):
        for start in range(0, windows, stretch):
            source = matrices[first : first + step, start : start + rows]
            tile = points[: len(source), : source.shape[1]]
            tile[...] = source
            moves = xp.subtract(tile[:, 1:], tile[:, :-1], out=steps[: len(source), : source.shape[1] - 1])
            grams[first : first + step, start : start + stretch] = diagonal_blocks(
                moves @ moves.mT, window - 1
            )
    return grams


def solve_windows(grams: Array, hidden: int, wanted: Array) -> tuple[Array, Array]:
    """Singular values from `step_grams`, zero for a window that is not wanted, and which are in doubt."""
    xp = namespace(grams)
    leading, size = grams.shape[:-2], grams.shape[-1]
    basis = _basis(size, xp, grams.device)
    grams[~wanted] = 0.0
    flat = grams.reshape(-1, size, size)
    cancelled = xp.einsum("mii->mi", flat) @ (basis * basis).sum(-1)
    values, doubtful = from_gram(basis.mT @ flat @ basis, cancelled)
    kept = min(size, hidden)
    return values[:, :kept].reshape(*leading, kept), doubtful.reshape(leading) & wanted


@lru_cache(maxsize=16)
def _basis(steps: int, xp: Any, device: Any) -> Array:
    """Maps a window's steps to its Helmert contrasts, which are orthonormal and blind to the mean."""
    k = np.arange(1, steps + 1, dtype=np.float64)
    return xp.asarray(np.triu(k[:, None] / np.sqrt(k * (k + 1))), device=device)
