"""Logging a data set's spectra from a transformers `Trainer`, and warning when a layer collapses."""

import warnings
from collections.abc import Iterable, Iterator
from inspect import signature
from numbers import Integral
from typing import Any

from transformers import TrainerCallback

from spectral.errors import SpectralError
from spectral.training.dataset import profile_dataset, require_batches
from spectral.training.features import random_state_kept

_LOGGED = ("rankme", "alpha_req", "alpha", "effective_rank")


class CollapseWarning(UserWarning):
    """A layer's RankMe has fallen far below its highest value."""


class SpectralCallback(TrainerCallback):
    """Log each block's spectral measures to all of a `Trainer`'s loggers, and warn when a layer collapses.

    The keys are `spectral/<measure>/<layer>`, for `rankme`, `alpha_req`, `alpha` and `effective_rank`. With
    `modules`, the layer is the module's name. Training stays bit for bit as it was.

    Args:
        batches: Held-out batches, as for `profile_dataset`. They are read once and kept, so that every
            measurement sees the same samples.
        every: Steps between measurements; by default, whenever the loss is logged. The model is also
            measured before the first step and after the last.
        collapse: A layer whose RankMe falls below this share of its highest value gets one
            `CollapseWarning`. 0 turns that off.
        **options: For `profile_dataset`, such as `pool`, `modules` and `sinks`.

    Attributes:
        collapsed: The step at which each collapsed layer was found.

    Example:
        >>> spectral.SpectralCallback(batches).attach(trainer)
        >>> trainer.train()
    """

    def __init__(
        self, batches: Iterable[Any], *, every: int | None = None, collapse: float = 0.5, **options: Any
    ) -> None:
        require_batches(batches)
        signature(profile_dataset).bind(None, batches, **options)  # A misspelt option fails now.
        if every is not None and (not isinstance(every, Integral) or every < 1):
            raise SpectralError(f"every must be a whole number of steps, at least 1, not {every!r:.60}.")
        if not 0 <= collapse < 1:
            raise SpectralError(f"collapse is a share of the highest RankMe, in [0, 1), not {collapse}.")
        if isinstance(options.get("modules"), Iterator):  # Every measurement reads them.
            options["modules"] = list(options["modules"])
        self.collapsed: dict[int | str, int] = {}
        self._batches, self._every, self._collapse = batches, every, collapse
        self._options: dict[str, Any] = {"progress": False} | options
        self._trainer: Any = None
        self._measured_step: int | None = None

    def attach(self, trainer: Any) -> "SpectralCallback":
        """Add this callback to a `Trainer`, whose loggers a plain callback cannot reach. Returns it."""
        if self._trainer is not None:
            raise SpectralError("This callback is already attached. Make one for each Trainer.")
        with random_state_kept(trainer.model):
            self._batches = list(self._batches)
        self._trainer = trainer
        trainer.add_callback(self)
        return self

    def on_train_begin(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        if self._trainer is None:
            raise SpectralError("Use SpectralCallback(batches).attach(trainer), and not callbacks=[...].")
        self.collapsed = {}
        self._measure(state, control)

    def on_step_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        due = control.should_log if self._every is None else state.global_step % self._every == 0
        if (due or control.should_training_stop) and state.global_step != self._measured_step:
            try:
                self._measure(state, control)
            except SpectralError as error:
                if self._options.get("distributed"):
                    raise  # The other ranks would wait for this one's share for ever.
                # Bad input failed before the first step. What fails now, such as NaN, must not end the run.
                warnings.warn(f"No spectra at step {state.global_step}. {error}", stacklevel=1)

    on_epoch_end = on_step_end  # Where logging by epoch and early stopping show.

    def _measure(self, state: Any, control: Any) -> None:
        self._measured_step = state.global_step
        table = profile_dataset(self._trainer.model, self._batches, **self._options)
        layers = table["layer" if self._options.get("modules") is None else "module"].tolist()
        logs = {
            f"spectral/{measure}/{layer}": float(value)
            for measure in _LOGGED
            for layer, value in zip(layers, table[measure], strict=True)
        }
        should_log = control.should_log
        self._trainer.log(logs)
        control.should_log = should_log  # Logging clears it, and the loss is yet to be logged.
        for layer, rankme in zip(layers, table["rankme"], strict=True):
            self._warn_of_collapse(layer, rankme, state)

    def _warn_of_collapse(self, layer: int | str, rankme: float, state: Any) -> None:
        # The history is saved with checkpoints, so a resumed run keeps its highest value.
        key = f"spectral/rankme/{layer}"
        highest = max((entry[key] for entry in state.log_history if entry.get(key, 0) > 0), default=0)
        # RankMe is NaN where every feature is zero, which is a collapse too.
        if (
            self._collapse * highest
            and not rankme >= self._collapse * highest
            and layer not in self.collapsed
        ):
            self.collapsed[layer] = state.global_step
            if state.is_world_process_zero:
                told = f"its RankMe is {rankme:.1f} at step {state.global_step}, down from {highest:.1f}"
                warnings.warn(f"Layer {layer} is collapsing: {told}.", CollapseWarning, stacklevel=1)
