"""Singular values: quickly from a float64 Gram matrix, and from an SVD where that would lose digits."""

import sys

import numpy as np

from spectral.engine.arrays import SOLVER_BATCH, Array, descending, is_tensor, namespace, scratch
from spectral.engine.batched import small_eigenvalues
from spectral.engine.fit import CUT
from spectral.errors import SpectralError

_EPSILON = sys.float_info.epsilon
_TOLERATED = 1e-7
"""Estimated error in α, a tenth of what is promised."""
_SAFE_RANGE = (1e-250, 1e250)
_LARGEST_SMALL, _FEWEST_SMALL = 24, 400
"""The size up to which, and the count from which, `small_eigenvalues` beats the library."""


def not_finite() -> SpectralError:
    return SpectralError("The states hold NaN or infinite values, so they have no spectrum.")


def eigenvalues(grams: Array) -> Array:
    """The descending eigenvalues of finite (matrices, k, k) Grams, none below zero."""
    count, size, _ = grams.shape
    xp = namespace(grams)
    if not (3 <= size <= _LARGEST_SMALL and count >= _FEWEST_SMALL):
        return xp.flip(_library_eigenvalues(grams), (-1,)).clip(0.0)
    with np.errstate(all="ignore"):
        values, settled = small_eigenvalues(xp.moveaxis(grams, 0, -1))
    values = values.T
    values[~settled] = _library_eigenvalues(grams[~settled])
    return descending(values).clip(0.0)


def _library_eigenvalues(grams: Array) -> Array:
    if not is_tensor(grams):
        return np.linalg.eigvalsh(grams)
    xp = namespace(grams)
    return xp.concat([xp.linalg.eigvalsh(batch) for batch in grams.split(SOLVER_BATCH)])


def from_gram(gram: Array, cancelled: Array) -> tuple[Array, Array]:
    """Descending singular values from (matrices, k, k) Grams, and for each matrix whether they are in doubt.

    `cancelled` is the size of the terms that cancelled in forming each Gram. Its round-off, and the
    solver's, lands on every eigenvalue alike, so the smallest that are kept decide the error in α.
    """
    xp = namespace(gram)
    magnitude = xp.einsum("mii->m", gram) + cancelled
    # `eigvalsh` may answer zeros for NaN; and squares of extreme numbers leave float64's range.
    doubtful = ~((magnitude > _SAFE_RANGE[0]) & (magnitude < _SAFE_RANGE[1]))
    if doubtful.any():
        gram[doubtful] = 0.0
    squares = eigenvalues(gram)
    noise = _EPSILON * (squares[:, 0] + cancelled)
    suspect = noise > _TOLERATED * squares[:, -1]
    if suspect.any():
        doubtful[suspect] |= _imprecise(squares[suspect], noise[suspect][:, None])
    return xp.sqrt(squares), doubtful


def _imprecise(squares: Array, noise: Array) -> Array:
    xp = namespace(squares)
    floor = CUT**2 * squares[:, :1]
    relative = noise / xp.where(squares > floor / 2, squares, xp.inf)
    too_noisy = (relative * relative).sum(-1) > (_TOLERATED * (squares > floor).sum(-1)) ** 2
    cut_in_noise = (squares[:, -1:] < 2 * floor) & (30 * noise > floor)
    return too_noisy | cut_in_noise[:, 0]


def from_svd(states: Array) -> Array:
    """The min(tokens - 1, hidden) singular values of centred (..., tokens, hidden) states."""
    xp = namespace(states)
    tokens, hidden = states.shape[-2:]
    if not xp.isfinite(states).all():
        raise not_finite()
    centred = scratch(states, *states.shape)
    centred[...] = states
    # Equal tokens must give exact zeros, which subtracting a rounded mean does not.
    centred -= states[..., -1:, :]
    centred -= centred.mean(-2)[..., None, :]
    return xp.linalg.svdvals(centred.mT if tokens < hidden else centred)[..., : min(tokens - 1, hidden)]
