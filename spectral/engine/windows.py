"""α of every window of consecutive tokens.

A window's centred spectrum depends only on the steps between its tokens. Neighbouring windows share most of
those steps, so one Gram matrix of a stretch of steps holds them all as blocks; and since no mean is
subtracted or carried along, nothing cancels and nothing drifts.
"""

import math
import operator
from functools import lru_cache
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
    count, tokens, hidden = matrices.shape
    track = scratch(matrices, count, max(tokens - window + 1, 0))
    stretch = max(window, 2**16 // window**2)
    for start in range(0, track.shape[1], stretch):
        piece = matrices[:, start : start + stretch + window - 1]
        size = piece.shape[1]
        cost = size * window * (4 * hidden + 1000 * window)
        groups = in_groups(lambda group: _alpha(group, window), piece, held=8 * size * window**2, cost=cost)
        track[:, start : start + stretch] = namespace(track).concat(groups)
    return restore(track)


def _alpha(matrices: Array, window: int) -> Array:
    values, doubtful = solve_windows(step_grams(matrices, window), matrices.shape[-1])
    for at, start in namespace(matrices).argwhere(doubtful).tolist():
        values[at, start] = from_svd(matrices[at, start : start + window])
    return fit_spectrum(values).alpha


def step_grams(matrices: Array, window: int) -> Array:
    """Inner products of each window's steps: (matrices, windows, window - 1, window - 1). Never waits for a GPU."""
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


def solve_windows(grams: Array, hidden: int) -> tuple[Array, Array]:
    """Singular values of the windows whose `step_grams` these are, and whether each is in doubt."""
    xp = namespace(grams)
    leading, size = grams.shape[:-2], grams.shape[-1]
    basis = _basis(size, xp, grams.device)
    flat = grams.reshape(-1, size, size)
    cancelled = xp.einsum("mii->mi", flat) @ (basis * basis).sum(-1)
    values, doubtful = from_gram(basis.mT @ flat @ basis, cancelled)
    kept = min(size, hidden)
    return values[:, :kept].reshape(*leading, kept), doubtful.reshape(leading)


@lru_cache(maxsize=16)
def _basis(steps: int, xp: Any, device: Any) -> Array:
    """Maps a window's steps to its Helmert contrasts, which are orthonormal and blind to the mean."""
    k = np.arange(1, steps + 1, dtype=np.float64)
    return xp.asarray(np.triu(k[:, None] / np.sqrt(k * (k + 1))), device=device)
