"""Whether a model fits, and how many sequences fit beside it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psutil
import torch

from spectral.errors import SpectralError

_MOST_ROWS = 128
_HOST_BATCH_BYTES = 4.5e9
"""Larger batches gain little on a CPU, and this keeps a 1B model in float32 under 10 GB."""


def memory(device: torch.device, *, spread: bool = False) -> tuple[int, int]:
    """Free and total bytes on the device; with `spread`, on every GPU and the host together."""
    host = psutil.virtual_memory()
    if device.type != "cuda":
        return host.available, host.total
    if not spread:
        return torch.cuda.mem_get_info(device)
    free, total = zip(*map(torch.cuda.mem_get_info, range(torch.cuda.device_count())), strict=True)
    return sum(free) + host.available, sum(total) + host.total


def require(name: str, weights: int, room: int, precision: str, device: torch.device) -> None:
    if weights * 1.05 > room:
        lighter = "a 16-bit precision (which moves α), " if precision == "float32" else ""
        raise SpectralError(
            f"{name} needs {weights / 1e9:.1f} GB of memory for its {precision} weights, and {device} has "
            f"{room / 1e9:.1f} GB. Try {lighter}a device map over several GPUs, or a larger machine."
        )


def bytes_a_token(config: Any, itemsize: int) -> int:
    """Every layer's state, keys and values."""
    heads = getattr(config, "num_attention_heads", 1)
    head_size = getattr(config, "head_dim", None) or config.hidden_size // heads
    cached = 2 * (getattr(config, "num_key_value_heads", None) or heads) * head_size
    return int(config.num_hidden_layers * (config.hidden_size + cached) * itemsize)


def batch_rows(row_bytes: int, spare: int, device: torch.device) -> int:
    budget = spare / 2 if device.type == "cuda" else min(spare / 2, _HOST_BATCH_BYTES)
    return max(1, min(_MOST_ROWS, int(budget // row_bytes)))


def is_out_of_memory(error: BaseException) -> bool:
    # The CPU's and MPS's allocators raise a plain RuntimeError.
    told = isinstance(error, RuntimeError) and any(
        words in str(error) for words in ("allocate memory", "out of memory")
    )
    return told or isinstance(error, torch.OutOfMemoryError | MemoryError)


@contextmanager
def shortage_explained() -> Iterator[None]:
    """For work on one sequence, where there is no batch to halve."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise SpectralError("The device ran out of memory. Free some, or use a shorter text.") from error
