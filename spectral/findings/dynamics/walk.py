"""The cascade's null model: Gaussian states, independent from token to token, that are alike between layers.

Any two layers of such a walk are jointly Gaussian, so the correlation of their ∇α depends on their cosine
alone. So one simulation serves every model: two independent streams of states, mixed at a ring of angles.
"""

from functools import cache

import numpy as np

from spectral.engine.windows import window_alpha

_ANGLES = np.linspace(0, np.pi, 16, endpoint=False)
"""Half a turn closes the ring, since states and their negatives have the same α."""
_TOKENS = 6000
_HIDDEN = 64
"""The correlation hardly depends on it."""


def walk_correlation(cosines: np.ndarray, window: int) -> np.ndarray:
    """The correlation of ∇α between two layers of the walk whose states have these cosines."""
    return np.interp(np.arccos(np.minimum(np.abs(cosines), 1)), _ANGLES, _by_angle(window))


@cache
def _by_angle(window: int) -> np.ndarray:
    first, second = np.random.default_rng(0).normal(size=(2, _TOKENS, _HIDDEN))
    tracks = [window_alpha(np.cos(angle) * first + np.sin(angle) * second, window) for angle in _ANGLES]
    rho = np.corrcoef(np.diff(tracks))
    return np.mean([np.roll(row, -at) for at, row in enumerate(rho)], axis=0)
