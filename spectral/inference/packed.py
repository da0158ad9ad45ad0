"""Sequence packing: prefills and decode steps of several requests run as one sequence, with no padding.

All of a transformer but its attention treats each token alone, so only the attention is replaced, by one that
keeps each token to its own request's keys and values. It is therefore only for models that we load.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface

from spectral.inference.forward import Forward
from spectral.inference.kernels import GatheredKernel, InPlaceKernel, LayerShape, Segment
from spectral.inference.kv_cache import PagedKVCache
from spectral.inference.memory import MOST_GATHERED
from spectral.inference.requests import BatchBudget, Request, score
from spectral.inference.scheduler import Scheduler

FAMILIES = (
    *("cohere2", "gemma", "gemma3_text", "glm4", "gpt2", "gpt_neox", "granite", "granitemoehybrid", "llama"),
    *("ministral3", "mistral", "mixtral", "olmo", "olmo2", "olmo3", "olmoe", "opt", "phi", "phi3", "phimoe"),
    *("qwen2", "qwen2_moe", "qwen3", "qwen3_moe", "smollm3", "stablelm", "starcoder2"),
)
"""Architectures whose tokens meet only in plain causal attention, whole or in a window. Each is tested."""
_NAME = "spectral"
_DENSE_PREFIX = 256
"""From this many pairs of a request and a token of its prefix, a dense product repays its fixed cost."""


def can_pack(forward: Forward) -> bool:
    """Whether this model's attention is known to be all that `PackedAttention` does."""
    stock = type(forward.model).__module__.startswith("transformers.models.")
    config = forward.config
    recurrent = {"mamba", "linear_attention"}.intersection(getattr(config, "layer_types", None) or ())
    return stock and config.model_type in FAMILIES and not recurrent and config._attn_implementation == "sdpa"


def run_packed(
    forward: Forward,
    requests: Sequence[Request],
    ends: Collection[int],
    budget: BatchBudget,
    on_step: Callable[[], None],
) -> Iterator[tuple[Request, Tensor]]:
    """Each request as it is finished, with its (layers, tokens, hidden) states."""
    scheduler, asked = Scheduler(requests, budget), set(requests)
    while scheduler:
        chosen = scheduler.next_pass()
        use_cache = any(one.count < request.longest or request not in asked for request, one in chosen)
        _feed(forward, chosen, scheduler.cache, ends, use_cache=use_cache)
        on_step()
        for request, slots in scheduler.finished():
            yield request, scheduler.cache.gather("states", slots)


def _feed(
    forward: Forward,
    chosen: Sequence[tuple[Request, Segment]],
    cache: PagedKVCache,
    ends: Collection[int],
    *,
    use_cache: bool,
) -> None:
    attention = PackedAttention([one for _, one in chosen], cache if use_cache else None)
    ids = [token for request, one in chosen for token in request.tokens[one.past : request.fed]]
    positions = [position for request, one in chosen for position in range(one.past, request.fed)]
    scored = [(request, position) for request, _ in chosen for position in request.to_score()]
    origins = {request: one.offset - one.past for request, one in chosen}
    inputs = torch.tensor([[ids], [positions]], device=forward.device)

    def keep(layer: int, output: Tensor) -> None:
        new = output[0].to(forward.device)
        cache.store("states", len(forward.blocks), new)[layer, attention.slots(new.device)] = new

    with attention.replacing(forward.config):
        # Without a mask, transformers would search the positions for requests, which makes the host wait.
        logits, _ = forward(
            inputs[0],
            [origins[request] + position for request, position in scored],
            keep,
            positions=inputs[1],
            mask=torch.ones_like(inputs[0]),
        )
    score(logits, scored, ends)


class PackedAttention:
    """The attention of one forward pass, for all its layers. With no cache, no request may be split."""

    def __init__(self, segments: Sequence[Segment], cache: PagedKVCache | None) -> None:
        self._new = np.concatenate([one.slots[one.past :] for one in segments])
        if cache is None:  # The pass's own keys and values serve as the cache.
            segments = [replace(one, slots=np.arange(one.offset, one.offset + one.count)) for one in segments]
        self._segments, self._cache, self._layer = segments, cache, 0
        self._kernels: dict[LayerShape, list[GatheredKernel | InPlaceKernel]] = {}
        self._slots: dict[torch.device, Tensor] = {}

    def slots(self, device: torch.device) -> Tensor:
        """Where each token of the pass goes in the KV cache."""
        if device not in self._slots:
            self._slots[device] = torch.from_numpy(self._new).to(device)
        return self._slots[device]

    @contextmanager
    def replacing(self, config: Any) -> Iterator[None]:
        """Stands in for the attention of the model with this config, inside the block."""
        usual, token = config._attn_implementation, _current.set(self)
        config._attn_implementation = _NAME
        try:
            yield
        finally:
            config._attn_implementation = usual
            _current.reset(token)

    def __call__(
        self, query: Tensor, keys: Tensor, values: Tensor, window: int | None, scale: float
    ) -> Tensor:
        """From the next layer's (heads, tokens, size) arrays, its (tokens, heads, size) output."""
        if self._cache is not None:
            keys, values = (
                self._stored(self._cache, "keys", keys),
                self._stored(self._cache, "values", values),
            )
        self._layer += 1
        shape = LayerShape(
            query.device, len(query) // len(keys), len(keys), keys.shape[1], keys.shape[2], window
        )
        if shape not in self._kernels:
            plain = all(part.is_cpu and part.dtype == torch.float32 for part in (query, keys, values))
            in_place = plain and self._cache is not None
            self._kernels[shape] = _kernels(self._segments, shape, in_place=in_place)
        query, kernels = query.transpose(0, 1), self._kernels[shape]
        parts = [kernel(query, keys, values, scale) for kernel in kernels]
        if len(parts) == 1:
            return parts[0]
        out = parts[0].new_empty(len(query), *parts[0].shape[1:])
        for kernel, part in zip(kernels, parts, strict=True):
            out[kernel.offsets] = part
        return out

    def _stored(self, cache: PagedKVCache, name: str, new: Tensor) -> Tensor:
        store = cache.store((name, self._layer), len(new), new)
        store[:, self.slots(new.device)] = new
        return store


def _kernels(
    segments: Sequence[Segment], shape: LayerShape, *, in_place: bool
) -> list[GatheredKernel | InPlaceKernel]:
    """Kernels that between them take each segment once. Each has its segments in the order of the pass."""
    single = [one for one in segments if in_place and one.count == 1]
    others = [one for one in segments if not (in_place and one.count == 1)]
    return [
        *(InPlaceKernel(group, shape, shared) for shared, group in _by_prefix(single, shape.window)),
        *(
            GatheredKernel(sorted(group, key=lambda one: one.offset), shape)
            for group in _by_size(others, shape)
        ),
    ]


def _by_prefix(segments: Sequence[Segment], window: int | None) -> list[tuple[int, list[Segment]]]:
    """The length of each prefix that is worth a dense product, or 0 for the rest, and its segments."""
    users = Counter(one.slots[0] for one in segments)
    groups = defaultdict(list)
    for one in segments:
        all_seen = window is None or len(one.slots) <= window
        dense = all_seen and (users[one.slots[0]] - 1) * one.shared >= _DENSE_PREFIX
        groups[(one.slots[0], one.shared) if dense else (0, 0)].append(one)
    return [(shared, group) for (_, shared), group in groups.items()]


def _by_size(segments: Sequence[Segment], shape: LayerShape) -> list[list[Segment]]:
    """Groups that waste little when padded to one count and one length."""
    # Pairs of a query and a key that cost as much as one more call.
    call = 4096 if shape.device.type == "cpu" else 65_536
    groups: list[list[Segment]] = []
    longest = needed = 0
    for one in sorted(segments, key=lambda one: (-one.count, -len(one.slots))):
        longest, needed = max(longest, len(one.slots)), needed + one.count * len(one.slots)
        gathered = (len(groups[-1]) + 1) * longest if groups else 0
        # Requests that share a prefix each get a copy of it.
        too_large = gathered * shape.key_heads * shape.size > MOST_GATHERED
        if not groups or too_large or gathered * groups[-1][0].count > 1.25 * needed + call:
            groups.append([])
            longest, needed = len(one.slots), one.count * len(one.slots)
        groups[-1].append(one)
    return groups


def _mask(*, local_size: int | None = None, **_: Any) -> int | None:
    """The sliding window stands in for the mask, so the model itself tells which layers have one."""
    return local_size


def _attend(
    _module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: int | None, **options: Any
) -> tuple[Tensor, None]:
    scale = options.get("scaling") or query.shape[-1] ** -0.5
    return _current.get()(query[0], key[0], value[0], attention_mask, scale)[None], None


_current: ContextVar[PackedAttention] = ContextVar("attention")
AttentionInterface.register(_NAME, _attend)
AttentionMaskInterface.register(_NAME, _mask)
