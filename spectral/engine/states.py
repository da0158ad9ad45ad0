"""A user's states, in whatever form they come, checked and laid out as the engine's matrices."""

import math
from collections.abc import Callable

import numpy as np

from spectral.engine.arrays import Array, is_tensor, namespace, working
from spectral.errors import SpectralError


def stacked(states: Array) -> Array:
    """A tuple or list of tensors as one, on a new first axis; anything else as it is."""
    if not isinstance(states, tuple | list) or not states:
        return states
    if isinstance(states[0], tuple | list) and states[0] and is_tensor(states[0][0]):
        raise SpectralError(
            "These states are tuples of tensors, as `generate` gives for each step. "
            "Join each layer's steps along the tokens first, or use `spectral.Monitor`."
        )
    if not any(hasattr(layer, "shape") for layer in states):
        return states
    shapes = {tuple(getattr(layer, "shape", ())) for layer in states}
    if len(shapes) > 1:
        raise SpectralError(f"The layers' states must have one shape, not {sorted(shapes)}.")
    if not all(map(is_tensor, states)):
        return np.stack([working(layer) for layer in states])
    return namespace(states[0]).stack([layer.detach().to(states[0].device) for layer in states])


def as_matrices(states: Array) -> tuple[Array, Callable[[Array], Array]]:
    """`states` as (matrices, tokens, hidden), and a function that gives results their shape and type."""
    states = stacked(states)
    array = working(states)
    if array.ndim < 2:
        raise SpectralError(f"States need the shape (..., tokens, hidden), not {tuple(array.shape)}.")
    if array.is_complex() if is_tensor(array) else array.dtype.kind not in "fiub":
        raise SpectralError(f"States must be real numbers, not {array.dtype}.")
    leading = tuple(array.shape[:-2])

    def restore(result: Array) -> Array:
        result = result.reshape(leading + tuple(result.shape[1:]))
        if not is_tensor(states):
            return result[()]
        return namespace(states).as_tensor(result, device="cpu" if states.is_mps else states.device)

    return array.reshape(math.prod(leading), *array.shape[-2:]), restore
