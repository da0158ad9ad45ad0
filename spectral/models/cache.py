"""The keys, values and states of running rows, in one pool from which each takes pages as it grows."""

from collections.abc import Hashable

import numpy as np
from torch import Tensor

PAGE = 16
"""Slots that are handed out together. A slot holds one token, and neighbours are quicker to read."""


def paged(tokens: int) -> int:
    """The slots that this many tokens take."""
    return -(-tokens // PAGE) * PAGE


class Pool:
    """A slot holds anything until it is written, NaN included, so no reader may look past a row's end."""

    def __init__(self, tokens: int) -> None:
        self.size = paged(tokens)
        # Pages that were used last are used next, so that a CPU's memory is touched only as far as needed.
        self._free = list(reversed(range(0, self.size, PAGE)))
        self._stores: dict[Hashable, Tensor] = {}

    @property
    def spare(self) -> int:
        """How many slots are free."""
        return len(self._free) * PAGE

    def take(self, tokens: int) -> np.ndarray:
        """Free slots for this many tokens, in whole pages."""
        starts = [self._free.pop() for _ in range(paged(tokens) // PAGE)]
        return (np.array(starts, np.int64)[:, None] + np.arange(PAGE)).ravel()

    def give_back(self, slots: np.ndarray) -> None:
        """Frees whole pages that `take` gave."""
        self._free += reversed(slots[::PAGE].tolist())

    def store(self, name: Hashable, parts: int, like: Tensor) -> Tensor:
        """A (parts, slots, features) array, made on first use with the features, type and device given."""
        if name not in self._stores:
            self._stores[name] = like.new_empty(parts, self.size, like.shape[-1])
        return self._stores[name]

    def __getitem__(self, name: Hashable) -> Tensor:
        return self._stores[name]
