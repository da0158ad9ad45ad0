"""A key-value cache that is allocated once, and from which finished sequences leave."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer


@dataclass
class View:
    """The part of the cache that the next forward pass sees. Sequences are aligned at their prompts' ends."""

    rows: slice
    start: int
    stop: int


class _Layer(DynamicLayer):
    def __init__(self, view: View, rows: int, prompts: int, capacity: int) -> None:
        super().__init__()
        self._view, self._rows, self._prompts, self._capacity = view, rows, prompts, capacity
        self._stores: list[Tensor] = []

    def update(self, keys: Tensor, values: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        if not self._stores:
            self._stores = [
                new.new_empty(self._rows, new.shape[1], self._capacity, new.shape[3])
                for new in (keys, values)
            ]
            for store in self._stores:
                store[:, :, : self._prompts] = 0  # Padding is masked, but NaN times zero is still NaN.
            self.is_initialized = True
        view = self._view
        stop = view.stop + keys.shape[2]
        for store, new in zip(self._stores, (keys, values), strict=True):
            store[view.rows, :, view.stop : stop] = new
        self.keys, self.values = (store[view.rows, :, view.start : stop] for store in self._stores)
        return self.keys, self.values

    def get_seq_length(self) -> int:
        return self._view.stop - self._view.start

    def move(self, source: int, target: int) -> None:
        for store in self._stores:
            store[target, :, : self._view.stop] = store[source, :, : self._view.stop]


def attends_only(config: Any) -> bool:
    """Whether keys and values are all that the model remembers. Recurrent layers have a state of their own."""
    layers = DynamicCache(config=config).layers
    plain = all(type(layer) in (DynamicLayer, DynamicSlidingWindowLayer) for layer in layers)
    return plain and hasattr(config.get_text_config(), "num_attention_heads")


class RowCache(DynamicCache):
    """A sliding-window layer keeps all its keys here; its mask still hides the old ones."""

    def __init__(self, layers: int, rows: int, prompts: int, capacity: int) -> None:
        super().__init__()
        self.view = View(slice(0, rows), 0, 0)
        self.layers = [_Layer(self.view, rows, prompts, capacity) for _ in range(layers)]

    def show(self, rows: slice, start: int, stop: int) -> None:
        self.view.rows, self.view.start, self.view.stop = rows, start, stop

    def move(self, source: int, target: int) -> None:
        for layer in self.layers:
            layer.move(source, target)
