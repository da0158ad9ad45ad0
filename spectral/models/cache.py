"""A key-value cache that is allocated once, and from which finished sequences leave."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from spectral.models.attention import BLOCK


@dataclass
class _Layout:
    """Sequences are aligned at their prompts' ends. The next forward pass sees `shown` rows from `start`."""

    rows: int
    prompt_width: int
    capacity: int
    keys_by_feature: bool
    shown: slice
    start: int = 0
    stop: int = 0


class _Layer(DynamicLayer):
    def __init__(self, layout: _Layout) -> None:
        super().__init__()
        self._layout = layout
        self._stores: list[Tensor] = []

    def _store(self, like: Tensor, *, by_feature: bool) -> Tensor:
        layout, heads, size = self._layout, like.shape[1], like.shape[3]
        if by_feature:
            store = like.new_empty(layout.rows, heads, size, layout.capacity).mT
        else:
            store = like.new_empty(layout.rows, heads, layout.capacity, size)
        store[:, :, : layout.prompt_width] = 0  # Padding is masked, but NaN times zero is still NaN.
        return store

    def update(self, keys: Tensor, values: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        layout = self._layout
        if not self._stores:
            self._stores = [
                self._store(keys, by_feature=layout.keys_by_feature),
                self._store(values, by_feature=False),
            ]
            self.is_initialized = True
        stop = layout.stop + keys.shape[2]
        for store, new in zip(self._stores, (keys, values), strict=True):
            store[layout.shown, :, layout.stop : stop] = new
        self.keys, self.values = (store[layout.shown, :, layout.start : stop] for store in self._stores)
        return self.keys, self.values

    def get_seq_length(self) -> int:
        return self._layout.stop - self._layout.start

    def move(self, source: int, target: int, stop: int) -> None:
        for store in self._stores:
            store[target, :, :stop] = store[source, :, :stop]


def attends_only(config: Any) -> bool:
    """Whether keys and values are all that the model remembers. Recurrent layers have their own state."""
    layers = DynamicCache(config=config).layers
    plain = all(type(layer) in (DynamicLayer, DynamicSlidingWindowLayer) for layer in layers)
    return plain and hasattr(config.get_text_config(), "num_attention_heads")


class RowCache(DynamicCache):
    """A sliding-window layer keeps all its keys here; its mask still hides the old ones."""

    def __init__(
        self, layers: int, rows: int, prompt_width: int, tokens: int, *, keys_by_feature: bool
    ) -> None:
        super().__init__()
        # An odd number of blocks, since a stride that is a power of two crowds a few sets of the CPU's cache.
        capacity = (-(-tokens // BLOCK) | 1) * BLOCK
        self._layout = _Layout(rows, prompt_width, capacity, keys_by_feature, slice(rows))
        self.layers = [_Layer(self._layout) for _ in range(layers)]

    def show(self, rows: slice, start: int, stop: int) -> None:
        self._layout.shown, self._layout.start, self._layout.stop = rows, start, stop

    def move(self, source: int, target: int, stop: int) -> None:
        for layer in self.layers:
            layer.move(source, target, stop)
