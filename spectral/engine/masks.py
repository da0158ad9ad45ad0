"""Which tokens of padded states count."""

import numpy as np

from spectral.engine.arrays import Array, is_tensor
from spectral.errors import SpectralError


def token_mask(mask: Array, shape: tuple[int, ...], *, layers_first: bool) -> np.ndarray:
    """The mask as booleans of `shape`, which is the states' (..., tokens).

    `layers_first` says that the states came as a tuple, whose first axis cannot be the batch.
    """
    flags = mask.detach().cpu().double().numpy() if is_tensor(mask) else np.asarray(mask)
    if not ((flags == 0) | (flags == 1)).all():
        raise SpectralError("A mask holds 1 for a token and 0 for padding, and this one has other values.")
    if flags.ndim == 2 and len(shape) == 3:
        flags = _on_the_batch_axis(flags, shape, layers_first)
    elif flags.ndim == 2 and flags.shape != shape:
        raise _mismatch(flags, shape)
    fits = flags.ndim in (1, len(shape)) and flags.shape[-1] == shape[-1]
    if not fits or any(own not in (1, other) for own, other in zip(flags.shape[:-1], shape, strict=False)):
        raise _mismatch(flags, shape)
    return np.broadcast_to(flags.astype(bool), shape)


def _on_the_batch_axis(flags: np.ndarray, shape: tuple[int, ...], layers_first: bool) -> np.ndarray:
    """Our own order is (batch, layers, ...), but `torch.stack(hidden_states)` gives (layers, batch, ...)."""
    batch_first = not layers_first and flags.shape == (shape[0], shape[2])
    batch_second = flags.shape == shape[1:]
    if batch_first and batch_second and (flags != flags[:1]).any():
        raise SpectralError(
            f"The states have {shape[0]} on both of their first axes, so either could be the mask's batch. "
            "Pass mask[:, None] for (batch, layers, tokens, hidden), or mask[None] for "
            "(layers, batch, tokens, hidden), which is what torch.stack(hidden_states) gives."
        )
    if not (batch_first or batch_second):
        raise _mismatch(flags, shape)
    return flags[:, None] if batch_first else flags[None]


def _mismatch(flags: np.ndarray, shape: tuple[int, ...]) -> SpectralError:
    return SpectralError(
        f"A mask of shape {flags.shape} does not fit states of shape ({', '.join(map(str, shape))}, hidden). "
        "It needs the shape (batch, tokens)."
    )
