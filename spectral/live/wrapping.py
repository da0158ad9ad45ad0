"""Changes to a user's model that any number of threads may make, and undo in any order."""

import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from threading import Lock
from typing import Any

import torch
from torch import nn

Around = Callable[..., Any]
"""Called as `around(method, *args, **kwargs)`, in the method's place."""
CALL = "_compiled_call_impl"
"""What calling a module runs, if it is set. Wrapping it costs a fifth of what a forward hook does."""
_changing = Lock()


class _Wrapper(partial[Any]):
    @property
    def __wrapped__(self) -> Any:
        """Where `inspect.signature` looks."""
        return self.args[0]

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        # A copy of the model must run its own method, and is not being watched.
        return copy.deepcopy(self.__wrapped__, memo)


class _Slot:
    """One method of one module, and all that is wrapped around it."""

    def __init__(self, module: nn.Module, name: str) -> None:
        self._attributes, self._name = vars(module), name
        self._method = getattr(module, name) or module._call_impl
        self._own = self._installed = self._attributes.get(name)
        self.arounds: list[Around] = []

    def install(self) -> None:
        if self._attributes.get(self._name) is not self._installed:
            return  # Someone else has replaced it since, and theirs stays.
        outer = self._method
        for around in self.arounds:
            # A plain `partial` is quicker to call, and torch leaves `CALL` out of a copy by itself.
            outer = partial(around, outer) if self._name == CALL else _Wrapper(around, outer)
        self._installed = outer if self.arounds else self._own
        if self._installed is None:
            del self._attributes[self._name]
        else:
            self._attributes[self._name] = self._installed


_slots: dict[tuple[nn.Module, str], _Slot] = {}
_stance = ExitStack()
_stance_holders: list[object] = []


@contextmanager
def wrapped(module: nn.Module, name: str, around: Around) -> Iterator[None]:
    """Wraps a method of this one module for the while. The name `CALL` wraps the calling of the module."""
    with _changing:
        slot = _slots[module, name] = _slots.get((module, name)) or _Slot(module, name)
        slot.arounds.append(around)
        slot.install()
    try:
        yield
    finally:
        with _changing:
            slot.arounds.remove(around)
            slot.install()
            if not slot.arounds:
                del _slots[module, name]


@contextmanager
def uncompiled() -> Iterator[None]:
    """Compiled code runs as it was written for the while, since a graph has no blocks left to listen to.

    What has been compiled is kept. Torch has this setting only for the whole process.
    """
    holder = object()
    with _changing:
        if not _stance_holders:
            _stance.enter_context(torch.compiler.set_stance("force_eager"))
        _stance_holders.append(holder)
    try:
        yield
    finally:
        with _changing:
            _stance_holders.remove(holder)
            if not _stance_holders:
                _stance.close()
