"""Window α of a model's own generations, token by token."""

from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor

from spectral.engine.windows import WINDOW
from spectral.errors import SpectralError
from spectral.live.following import Follower, Step
from spectral.live.stream import BUFFER, WindowStream
from spectral.models import prompts
from spectral.models.capture import capturing, causal_lm, decoder, input_device, precision_name
from spectral.models.fingerprint import fingerprint

if TYPE_CHECKING:
    from spectral.live.predictor import Predictor


class Monitor:
    """Watches `model.generate`, or a hand-written decode loop, inside a `with` block.

    It changes no output, removes its hooks on any exit, and starts afresh for each generation. `layers` are
    block numbers, all by default. `on_step` is called with the monitor after each forward pass. `end_tokens`
    end a sequence in a hand-written loop, and are by default the model's own.
    """

    def __init__(
        self,
        model: Any,
        window: int = WINDOW,
        layers: Sequence[int] | None = None,
        *,
        on_step: Callable[["Monitor"], object] | None = None,
        predictor: "Predictor | None" = None,
        end_tokens: Collection[int] | None = None,
    ) -> None:
        self._model = causal_lm(model)
        self._device = input_device(self._model)
        self._stack, blocks = decoder(self._model)
        numbers = range(len(blocks))
        if layers is not None and not (
            len(layers) and all(-len(blocks) <= at < len(blocks) for at in layers)
        ):
            raise SpectralError(f"Layers are numbered from 0 to {numbers[-1]}, and {list(layers)} was given.")
        self.layers = tuple(numbers if layers is None else (numbers[at] for at in layers))
        self.window = window
        running = sorted(set(self.layers))
        self._blocks = [blocks[at] for at in running]
        self._order = [running.index(at) for at in self.layers]
        self._stream = WindowStream(len(running), window)
        self._on_step, self._predictor = on_step, predictor
        self._ends = prompts.end_tokens(self._model) if end_tokens is None else end_tokens
        self._prompt_width = 0
        self._outputs: list[Tensor] = []
        self._step: Step | None = None
        self._hooks: ExitStack | None = None
        if predictor is not None:
            precision = precision_name(self._model.dtype)
            predictor.check(fingerprint(self._model), precision, window, self.layers)

    def __enter__(self) -> Self:
        if self._hooks is not None:
            raise SpectralError("This monitor is already watching.")
        self._follower = Follower(self._model, self._stack, self._ends)
        with ExitStack() as hooks:
            hooks.enter_context(self._follower.attached())
            hooks.enter_context(self._stack.register_forward_pre_hook(self._before, with_kwargs=True))
            hooks.enter_context(capturing(self._blocks, self._receive))
            hooks.enter_context(self._stack.register_forward_hook(self._after))
            self._hooks = hooks.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        hooks, self._hooks, self._outputs = self._hooks, None, []
        if hooks is not None:
            hooks.close()

    @property
    def alpha(self) -> Tensor:
        """(batch, layers, positions), float64: α of the window that ends at each position that was fed.

        NaN on padding, after a sequence has ended, and until its first window is full.
        """
        return self._stream.read()[0][:, self._order]

    @property
    def chance(self) -> Tensor:
        """(batch,): the predictor's chance that each answer will be right; NaN before any checkpoint."""
        if self._predictor is None:
            raise SpectralError("There is no chance to read: give the monitor a predictor.")
        alpha, valid = (part.cpu() for part in self._stream.read())
        chances = [
            self._predictor.chance(track[:, kept].numpy(), int(kept[: self._prompt_width].sum()))
            for track, kept in zip(alpha, valid, strict=True)
        ]
        return torch.tensor(chances, dtype=torch.float64)

    def _before(self, _stack: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._step = step = self._follower.step(args, kwargs)
        self._outputs = []
        if step.fresh:
            self._stream, self._prompt_width = WindowStream(len(self._blocks), self.window), 0
        if step.is_prompt:
            self._prompt_width += step.new

    def _receive(self, place: int, states: Tensor) -> None:
        step = self._step
        if step is None:  # A block run by itself, as gradient checkpointing does.
            return
        if step.new > BUFFER:
            self._stream.push_layer(place, states.to(self._device), step.valid)
        else:
            self._outputs.append(states)

    def _after(self, _stack: Any, _args: Any, output: Any) -> None:
        step, outputs, self._step, self._outputs = self._step, self._outputs, None, []
        if step is not None and outputs:
            if outputs[0].shape[1] != step.new or {self._device} != {outputs[0].device, outputs[-1].device}:
                outputs = [states[:, -step.new :].to(self._device) for states in outputs]
            self._stream.push(outputs, step.valid)
        self._follower.finished(output)
        if self._on_step is not None:
            self._on_step(self)
