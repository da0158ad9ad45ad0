"""Singular values: quickly from a float64 Gram matrix, and from an SVD where that would lose digits."""

import sys

from spectral.engine.arrays import SOLVER_BATCH, Array, is_tensor, namespace, scratch
from spectral.engine.fit import CUT
from spectral.errors import SpectralError

_EPSILON = sys.float_info.epsilon
_TOLERATED = 1e-7
"""Estimated error in α, a tenth of what is promised."""
_SAFE_RANGE = (1e-250, 1e250)


def not_finite() -> SpectralError:
    return SpectralError("The states hold NaN or infinite values, so they have no spectrum.")


def eigenvalues(gram: Array) -> Array:
    """The descending eigenvalues of finite (matrices, k, k) Grams, none below zero."""
    xp = namespace(gram)
    batches = gram.split(SOLVER_BATCH) if is_tensor(gram) else [gram]
    return xp.flip(xp.concat([xp.linalg.eigvalsh(batch) for batch in batches]), (-1,)).clip(0.0)


def from_gram(gram: Array, cancelled: Array) -> tuple[Array, Array]:
    """Descending singular values from (matrices, k, k) Grams, and for each matrix whether they are in doubt.

    `cancelled` is the size of the terms that cancelled in forming each Gram. Its round-off, and the
    solver's, lands on every eigenvalue alike, so the smallest that are kept decide the error in α.
    """
    xp = namespace(gram)
    size = gram.shape[-1]
    magnitude = xp.einsum("mii->m", gram) + cancelled
    # `eigvalsh` may answer zeros for NaN; and squares of extreme numbers leave float64's range.
    unsafe = ~((magnitude > _SAFE_RANGE[0]) & (magnitude < _SAFE_RANGE[1]))
    gram[unsafe] = 0.0
    squares = eigenvalues(gram)
    noise = _EPSILON * (squares[:, 0] + cancelled)
    floor = CUT**2 * squares[:, 0]
    relative = noise[:, None] / xp.where(squares > floor[:, None] / 2, squares, xp.inf)
    imprecise = xp.linalg.vecdot(relative, relative) > (_TOLERATED * (squares > floor[:, None]).sum(-1)) ** 2
    cut_in_noise = (squares[:, size - 1] < 2 * floor) & (30 * noise > floor)
    return xp.sqrt(squares), unsafe | imprecise | cut_in_noise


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
