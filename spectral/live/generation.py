"""What is known of one generation: written by the thread that generates, and read by any."""

import logging
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from math import inf
from threading import RLock, current_thread
from time import perf_counter
from types import TracebackType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spectral.errors import SpectralError
from spectral.live.stream import Tail, WindowStream

_log = logging.getLogger("spectral")
_BOOKMARKS = "_spectral_bookmarks"


@dataclass(frozen=True)
class Context:
    """The positions that a cache holds."""

    alpha: Tensor
    """(batch, layers, positions)."""
    valid: Tensor
    """(batch, positions): false on padding."""
    seen: Tensor
    """(batch,): whether all of a row's tokens were fed under a monitor."""


class Bookmark:
    """Left on a cache, so that a later turn has the tokens that its first windows reach back to."""

    def __init__(self, generation: "Generation") -> None:
        self.generation = generation
        self.ending: tuple[Context, Tail] | None = None


class _Bookmarks(dict[Hashable, Bookmark]):
    """They go with a copy of their cache, and stay out of a pickle."""

    def __deepcopy__(self, _memo: object) -> "_Bookmarks":
        return self

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return dict, ()


class Generation:
    """`with generation:` keeps an error as the generation's failure, to be raised on reading.

    `setting` stands for the model, layers and window: turns are joined only where it is the same.
    """

    def __init__(self, setting: Hashable, layers: int, window: int) -> None:
        self.thread = current_thread()
        self.began = self.active = perf_counter()
        """When it began, and when it last ran: infinity, for as long as `generate` has not returned."""
        self.finished = False
        self._failure: tuple[str, Exception] | None = None
        self._setting, self._lock = setting, RLock()
        self._stream = WindowStream(layers, window)
        self._bookmark: Callable[[], Bookmark | None] = lambda: None
        self._earlier: Context | None = None
        self._width = self._prompt_width = 0

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, _kind: object, error: BaseException | None, _where: TracebackType | None) -> bool:
        self._lock.release()
        if isinstance(error, Exception):
            self.fail(error)
        return isinstance(error, Exception)

    @property
    def going(self) -> bool:
        """Whether it takes more positions."""
        return self._failure is None and not self.finished

    def fail(self, error: Exception, culprit: str = "The monitor") -> None:
        """Gives up on this generation. The first cause is the one that is kept."""
        if self.going:
            unexpected = None if isinstance(error, SpectralError) else error
            message = f"{culprit} raised {error!r}." if unexpected else str(error)
            _log.warning("%s This generation has no α.", message, exc_info=unexpected)
            self._failure = message, error.with_traceback(None)  # Its frames hold the model's cache.

    def resume(self, cache: Any, attended: Tensor) -> None:
        """Goes on from a cache that is not empty. `attended` is (batch, its positions), false on padding."""
        batch, past = attended.shape
        bookmark = vars(cache).get(_BOOKMARKS, {}).get(self._setting)
        if bookmark is not None and bookmark.generation.active < inf:
            bookmark.generation.finish()
        unknown = torch.full((batch, self._stream.layers, past), torch.nan, dtype=torch.float64)
        self._earlier = Context(unknown, attended, torch.zeros(batch, dtype=torch.bool))
        if bookmark is None or bookmark.ending is None:
            return
        context, tail = bookmark.ending
        if len(context.valid) != batch or context.valid.shape[1] < past:
            return
        # The cache may have been cropped, or its tokens masked, since. Only what follows that still holds.
        unchanged = torch.nn.functional.pad(attended, (0, context.valid.shape[1] - past)) == context.valid
        usable = (unchanged.flip(1).cumprod(1) * context.valid.flip(1)).sum(1)
        self._stream.follow(tail.last(usable))
        self._earlier = Context(context.alpha[..., :past], attended, context.seen & unchanged.all(1))

    def leave_bookmark(self, cache: Any) -> None:
        """Marks a cache as holding this generation's positions."""
        bookmark = self._bookmark() or Bookmark(self)
        self._bookmark = weakref.ref(bookmark)  # Its states are needed only while a cache is kept.
        others = vars(cache).get(_BOOKMARKS, {})
        vars(cache)[_BOOKMARKS] = _Bookmarks({**others, self._setting: bookmark})

    def push(self, layers: Sequence[Tensor], valid: Tensor | None, alive: Tensor | None) -> None:
        """As `WindowStream.push`."""
        if self.going:
            self._stream.push(layers, valid, alive)

    def push_layer(self, layer: int, states: Tensor, valid: Tensor | None, alive: Tensor | None) -> None:
        """As `WindowStream.push_layer`."""
        if self.going:
            self._stream.push_layer(layer, states, valid, alive)

    def advance(self, count: int, is_prompt: bool) -> None:
        """Notes that `count` more positions have been pushed."""
        self._width += count
        if is_prompt:
            self._prompt_width = self._width

    def finish(self) -> None:
        """Works out what is waiting, and lets go of the states."""
        with self._lock:
            with self:
                if self.going:
                    alpha, _ = self._stream.read()
                    if (bookmark := self._bookmark()) and (tail := self._stream.tail()):
                        bookmark.ending = self._context(alpha, self._stream.valid()), tail
            self.finished = True
            self._stream.release()

    def alpha(self) -> Tensor:
        """(batch, layers, positions)."""
        return self._read()[0]

    def tracks(self) -> list[tuple[np.ndarray, int]]:
        """Each row's unpadded (layers, positions) track, earlier turns included, and its prompt's length."""
        with self._lock:
            context, prompt_width = self._context(*self._read()), self._prompt_width
        prompt_width += 0 if self._earlier is None else self._earlier.valid.shape[1]
        tracks = []
        for alpha, valid, seen in zip(context.alpha, context.valid, context.seen, strict=True):
            track, prompt_length = alpha[:, valid].numpy(), int(valid[:prompt_width].sum())
            if not seen:
                track[:, :prompt_length] = np.nan  # A part of the prompt does not stand for the whole.
            tracks.append((track, prompt_length))
        return tracks

    def _read(self) -> tuple[Tensor, Tensor]:
        with self._lock:
            if self._failure is None:
                try:
                    return self._stream.read()
                except SpectralError as error:
                    self._failure = str(error), error.with_traceback(None)
        message, cause = self._failure
        raise SpectralError(message) from cause

    def _context(self, alpha: Tensor, valid: Tensor) -> Context:
        alpha, valid, earlier = alpha.cpu(), valid.cpu(), self._earlier
        if earlier is None or not len(alpha):
            return Context(alpha, valid, torch.ones(len(alpha), dtype=torch.bool))
        return Context(
            torch.cat([earlier.alpha, alpha], 2), torch.cat([earlier.valid, valid], 1), earlier.seen
        )
