"""Attention for one new token on a CPU, at the speed of memory.

Both of its products are weighted sums of rows of the cache: of keys stored feature by feature, and of values.
`embedding_bag` does such sums about twice as fast as the general kernels, which are built for many queries.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag
from transformers import AttentionInterface, AttentionMaskInterface

BLOCK = 32
"""Keys are read in blocks of this many positions, so the cache's capacity is a multiple of it."""
_NAME = "spectral"
_GENERAL = AttentionInterface()["sdpa"]
_EXTRAS = ("softcap", "position_bias", "s_aux")


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
) -> Any:
    batch, heads, queries, size = query.shape
    laid_out = key.stride(2) == 1 and key.stride(3) % BLOCK == 0 and value.stride()[2:] == (value.shape[3], 1)
    masks_only = attention_mask is None or attention_mask.dtype == torch.bool
    if queries > 1 or not (laid_out and masks_only) or any(options.get(name) is not None for name in _EXTRAS):
        return _GENERAL(module, query, key.contiguous(), value, attention_mask, **options)
    length, group = key.shape[2], heads // key.shape[1]
    skipped = key.storage_offset() % BLOCK
    blocks = -(-(skipped + length) // BLOCK)
    scaled = query * (options.get("scaling") or size**-0.5)
    scores = _sums(key, BLOCK, scaled.expand(-1, -1, blocks, -1), group, (1, key.stride(3) // BLOCK))
    scores = scores.view(batch, heads, 1, -1)[..., skipped : skipped + length]
    if attention_mask is not None:
        scores = scores.where(attention_mask, -torch.inf)
    return _sums(value, value.shape[3], scores.softmax(-1), group, (0, 1)).view(batch, 1, heads, -1), None


def _sums(stored: Tensor, width: int, weights: Tensor, group: int, steps: tuple[int, int]) -> Tensor:
    """For (batch, heads, sums, terms) weights, the weighted sums of rows of the storage behind `stored`."""
    table = stored.as_strided(
        (stored.untyped_storage().nbytes() // stored.itemsize // width, width), (width, 1), 0
    )
    strides = (stored.stride(0) // width, stored.stride(1) // width, *steps)
    rows, offsets = _rows(weights.shape, group, stored.storage_offset() // width, strides)
    return embedding_bag(rows, table, offsets, mode="sum", per_sample_weights=weights.reshape(-1))


@lru_cache(maxsize=4)
def _rows(shape: tuple[int, ...], group: int, first: int, strides: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """Which rows each sum takes. Every layer asks the same."""
    batch, heads, sums, terms = (torch.arange(size) for size in shape)
    starts = (
        first + batch[:, None, None] * strides[0] + (heads // group)[:, None] * strides[1] + sums * strides[2]
    )
    rows = (starts[..., None] + terms * strides[3]).view(-1)
    return rows, torch.arange(0, len(rows), len(terms))


AttentionInterface.register(_NAME, _attend)
AttentionMaskInterface.register(_NAME, AttentionMaskInterface()["sdpa"])


@contextmanager
def quick_attention(model: Any) -> Iterator[bool]:
    """Switches a float32 CPU model to this attention for the while, and says whether it could."""
    plain = all(weight.is_cpu and weight.dtype == torch.float32 for weight in model.parameters())
    if not (plain and model.is_backend_compatible() and model.config._attn_implementation == "sdpa"):
        yield False
        return
    model.set_attn_implementation(_NAME)
    try:
        yield True
    finally:
        model.set_attn_implementation("sdpa")
