"""Working out, for each forward pass of a generation, which positions are new and which hold tokens."""

import inspect
import weakref
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any

import torch
from torch import Tensor

from spectral.errors import SpectralError
from spectral.models.capture import CACHE_NAMES

_FOLLOWED = ("greedy_search", "sample")


@dataclass(frozen=True)
class Step:
    fresh: bool
    """A new generation starts here."""
    new: int
    """How many positions at the end of the pass have not been seen before."""
    valid: Tensor | None
    """(batch, new): false on padding and after a sequence's end. None if all are tokens."""
    is_prompt: bool


def _refusal(what: str) -> SpectralError:
    return SpectralError(f"The monitor cannot follow {what}. It follows greedy and sampled decoding.")


@contextmanager
def _wrapping(model: Any, name: str, around: Callable[..., Any]) -> Iterator[None]:
    """Calls `around(method, ...)` in the place of one object's method, for the while."""
    method, own = getattr(model, name), name in vars(model)
    setattr(model, name, wraps(method)(lambda *args, **kwargs: around(method, *args, **kwargs)))
    try:
        yield
    finally:
        setattr(model, name, method) if own else delattr(model, name)


class Follower:
    """`generate` tells it when sequences end. In a hand-written loop it reads the cache and the ids."""

    def __init__(self, model: Any, stack: Any, ends: Collection[int]) -> None:
        self._model, self._ends = model, sorted(ends)
        self._positional = list(inspect.signature(stack.forward).parameters)
        self._generating = self._decoding = self._started = False
        self._given_mask: Tensor | None = None
        self._alive: Tensor | None = None
        self._length = self._batch = 0
        self._ids: Tensor | None = None
        self._cache: Callable[[], Any] = lambda: None

    @contextmanager
    def attached(self) -> Iterator[None]:
        # The second is private, but nothing public tells which rows a stop string or a criterion has ended.
        with (
            _wrapping(self._model, "generate", self._generate),
            _wrapping(self._model, "_get_stopping_criteria", self._criteria),
        ):
            yield

    def _generate(self, generate: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(generate).bind(*args, **kwargs).arguments
        if given.get("assistant_model") is not None:
            raise _refusal("assisted decoding")
        if given.get("custom_generate") is not None or kwargs.get("cache_implementation") == "paged":
            raise _refusal("custom or paged generation")
        self._generating, self._decoding, self._started = True, False, False
        self._given_mask = kwargs.get("attention_mask")
        try:
            return generate(*args, **kwargs)
        finally:
            self._generating, self._ids = False, None

    def _criteria(self, build: Callable[..., Any], generation_config: Any, *args: Any, **kwargs: Any) -> Any:
        mode = generation_config.get_generation_mode().value
        if mode not in _FOLLOWED:
            raise _refusal(
                mode.replace("_", " ").replace("generation", "decoding").replace("sample", "search")
            )
        if generation_config.guidance_scale not in (None, 1):
            raise _refusal("classifier-free guidance")
        criteria = build(generation_config, *args, **kwargs)

        class Overheard(type(criteria)):  # type: ignore[misc]
            def __call__(inner, *args: Any, **kwargs: Any) -> Tensor:
                return self._overhear(super().__call__(*args, **kwargs))

        return Overheard(criteria)

    def _overhear(self, done: Tensor) -> Tensor:
        self._decoding = True
        # A sequence alone is never fed after its end, except where a GPU's stop is noticed a step late.
        if len(done) > 1 or not done.is_cpu:
            self._alive = ~done[:, None] if self._alive is None else self._alive & ~done[:, None]
        return done

    def step(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Step:
        """From the arguments of the module that runs the blocks."""
        if self._generating and self._decoding:
            self._length += 1
            return Step(False, 1, self._alive, False)
        given = dict(zip(self._positional, args, strict=False)) | kwargs
        ids, mask = given.get("input_ids"), given.get("attention_mask")
        batch, count = (given["inputs_embeds"] if ids is None else ids).shape[:2]
        cache = next((given[name] for name in CACHE_NAMES if given.get(name) is not None), None)
        past = self._past(cache)
        if self._generating:
            fresh, new, self._started = not self._started, count, True
        else:
            fresh, new = self._place(cache, past, ids, batch, count)
        self._length, self._batch, self._ids = past + count, batch, ids
        if fresh or new > 1:
            self._alive = None  # Several tokens at once are a new turn, whose template holds end tokens.
        elif not self._generating and ids is not None and self._ends:
            going = torch.stack([ids[:, -1:] != end for end in self._ends]).all(0)
            self._alive = going if self._alive is None else self._alive & going

        if mask is not None and not (isinstance(mask, Tensor) and mask.ndim == 2):
            if not self._generating:
                raise _refusal("a loop whose attention mask is not (batch, positions)")
            mask = self._given_mask  # For a static cache, `generate` has already expanded it.
            mask = None if mask is None else mask.repeat_interleave(batch // len(mask), 0)
        valid = None
        if mask is not None:
            valid = mask[:, : self._length][:, -new:] != 0
        if self._alive is not None:
            valid = self._alive if valid is None else valid & self._alive.to(valid.device)
        return Step(fresh, new, valid, fresh or self._generating)

    def _past(self, cache: Any) -> int:
        if cache is None:
            return 0
        try:
            return int(cache.get_seq_length())
        except (AttributeError, ValueError):  # A recurrent state does not know its length.
            return self._length if cache is self._cache() else 0

    def _place(self, cache: Any, past: int, ids: Tensor | None, batch: int, count: int) -> tuple[bool, int]:
        """Whether a hand-written loop's pass starts a generation, and how many of its positions are new."""
        if past == 0:
            # A loop with no cache feeds everything again, one token longer.
            grown = ids is not None and self._ids is not None and self._ids.shape[1] == self._length
            return (False, 1) if grown and torch.equal(ids[:, :-1], self._ids) else (True, count)  # type: ignore[index,arg-type]
        if cache is not self._cache():
            return True, count
        if past != self._length or batch != self._batch:
            raise _refusal("a cache that was cropped or had its rows changed, as in speculative decoding")
        return False, count

    def finished(self, output: Any) -> None:
        """From that module's output."""
        if self._generating and self._decoding:
            return
        parts = output.values() if isinstance(output, dict) else output
        cache = next((part for part in parts if hasattr(part, "get_seq_length")), None)
        self._cache = (lambda: None) if cache is None else weakref.ref(cache)
