"""Running a user's model on a batch, and turning its modules' outputs into (samples, width) features."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from spectral.errors import SpectralError
from spectral.evidence.sinks import is_sink
from spectral.inference.architectures import final_stages
from spectral.inference.wrapping import CALL, evaluating, in_this_thread

POOLS = ("mean", "first", "last", "tokens")
Receiver = Callable[[Any], None]


class _Finished(Exception):
    """Ends a forward pass before a stage in which nothing is measured."""


@contextmanager
def random_state_kept(model: nn.Module) -> Iterator[None]:
    """Undoes draws from the global generators. A `DataLoader` draws, and so do some models in evaluation."""
    devices = list({each.device for each in model.parameters() if not (each.is_cpu or each.is_meta)})
    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        undo.enter_context(torch.random.fork_rng(devices, device_type=devices[0].type if devices else "cuda"))
        yield


def batch_features(
    model: nn.Module, batch: Any, modules: Mapping[str, nn.Module], pool: str, sink_blocks: list[nn.Module]
) -> dict[str, Tensor]:
    """Each module's features, in the order of running, without the sinks that `sink_blocks` show.

    A module that runs again, as shared layers do, is then named `name#2`, `name#3` and so on.
    """
    args, keywords = _inputs(model, batch)
    mask = _attention_mask(args, keywords)
    found: dict[str, Tensor] = {}
    norms: list[Tensor] = []
    calls: Counter[str] = Counter()

    def states_of(name: str, module: nn.Module, output: Any) -> Tensor:
        return _unflattened(_channels_last(module, _tensor(name, output), mask), mask)

    def keep(name: str, output: Any) -> None:
        calls[name] += 1
        states = states_of(name, modules[name], output)
        # Sinks are known only after the last block, and a later module may change this output in place.
        kept = states.clone() if sink_blocks else _pooled(name, states, mask, pool)
        found[name if calls[name] == 1 else f"{name}#{calls[name]}"] = kept

    def keep_norms(block: nn.Module, output: Any) -> None:
        norms.append(states_of("A block", block, output).float().norm(dim=-1).cpu())

    receivers: list[tuple[nn.Module, Receiver]]
    receivers = [(module, partial(keep, name)) for name, module in modules.items()]
    with _evaluating(model, receivers + [(block, partial(keep_norms, block)) for block in sink_blocks]):
        model(*args, **keywords)
    if idle := [name for name in modules if not calls[name]]:
        raise SpectralError(f"The module {idle[0]} did not run on a batch. Choose others with modules=.")
    if not sink_blocks:
        return found
    sinkless = _without_sinks(norms, mask)
    return {name: _pooled(name, _unflattened(held, sinkless), sinkless, pool) for name, held in found.items()}


@contextmanager
def _evaluating(model: nn.Module, receivers: list[tuple[nn.Module, Receiver]]) -> Iterator[None]:
    """No dropout, gradients, compiled code or needless logits. Each output goes to its receiver."""
    waiting = {module for module, _ in receivers}

    def capture(
        module: nn.Module, receive: Receiver, run: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        receive(output := run(*args, **kwargs))
        waiting.discard(module)
        return output

    def if_needed(run: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if not waiting:
            raise _Finished
        return run(*args, **kwargs)

    with torch.no_grad(), evaluating(model, model.modules()), ExitStack() as changes, suppress(_Finished):
        for module, receive in receivers:
            changes.enter_context(in_this_thread(module, CALL, partial(capture, module, receive)))
        for stage in final_stages(model):
            changes.enter_context(in_this_thread(stage, CALL, if_needed))
        yield


def _inputs(model: nn.Module, batch: Any) -> tuple[list[Any], dict[str, Any]]:
    """The model's arguments, with tensors on the device of its first weights."""
    device = next((each.device for each in model.parameters() if not each.is_meta), None)

    def moved(value: Any) -> Any:
        return value.to(device) if isinstance(value, Tensor) else value

    if isinstance(batch, Tensor):
        return [moved(batch)], {}
    if isinstance(batch, Mapping):
        return [], {name: moved(value) for name, value in batch.items()}
    raise SpectralError(
        f"A batch is a dict of the model's keywords or a tensor, not a {type(batch).__name__}. "
        "Tokenize texts first, and from (inputs, labels) pairs pass only the inputs."
    )


def _attention_mask(args: list[Tensor], keywords: Mapping[str, Any]) -> Tensor | None:
    """(batch, tokens) booleans. None where the batch has neither a mask nor token ids."""
    mask, ids = keywords.get("attention_mask"), keywords.get("input_ids")
    if args and args[0].ndim == 2 and not args[0].is_floating_point():
        ids = args[0]
    if mask is None:
        return torch.ones_like(ids, dtype=torch.bool) if isinstance(ids, Tensor) else None
    if not isinstance(mask, Tensor) or mask.ndim != 2:
        raise SpectralError("The attention_mask must be a (batch, tokens) tensor: use return_tensors='pt'.")
    return mask != 0


def _tensor(name: str, output: Any) -> Tensor:
    parts = output.values() if isinstance(output, Mapping) else output
    states = next(iter(parts), None) if isinstance(output, Mapping | tuple | list) else output
    if isinstance(states, Tensor) and states.is_nested:
        raise SpectralError(f"{name} gives a nested tensor. Build it with enable_nested_tensor=False.")
    if not isinstance(states, Tensor) or states.ndim < 2:
        given = f"shape {tuple(states.shape)}" if isinstance(states, Tensor) else type(states).__name__
        raise SpectralError(f"{name} gives no features to measure: its output is of {given}.")
    return states


def _channels_last(module: nn.Module, states: Tensor, mask: Tensor | None) -> Tensor:
    """An output as (batch, tokens, width), or as (rows, width). Pixels count as tokens."""
    if states.ndim == 2:
        return states
    convolution = hasattr(module, "out_channels")
    if mask is not None and states.shape[:2] == mask.shape and not convolution:
        return states.flatten(2)  # Any attention heads are put side by side.
    # The width is a size of the module's weights. Where that does not tell, images are channels-first.
    sizes = {size for weight in module.parameters() for size in weight.shape}
    second, last = states.shape[1] in sizes, states.shape[-1] in sizes
    channels_first = convolution or (second if second != last else states.ndim > 3)
    return states.flatten(2).mT if channels_first else states.flatten(1, -2)


def _unflattened(states: Tensor, mask: Tensor | None) -> Tensor:
    if states.ndim == 2 and mask is not None and len(states) == mask.numel():
        return states.unflatten(0, mask.shape)  # Mixtures of experts flatten the batch.
    return states


def _pooled(name: str, states: Tensor, mask: Tensor | None, pool: str) -> Tensor:
    """(samples, width), in new memory. A sequence that is all padding gives no sample."""
    if states.ndim == 2:
        return states.clone()
    if mask is None or (len(mask) == len(states) and mask.all()):
        mask = states.new_ones(states.shape[:2], dtype=torch.bool)
    _require_fit(name, states, mask)
    mask = mask.to(states.device)
    if pool == "tokens":
        return states[mask]
    counts = mask.sum(1, keepdim=True)
    if pool == "mean":
        precision = torch.promote_types(states.dtype, torch.float32)
        pooled = states.where(mask[..., None], 0).sum(1, dtype=precision) / counts
    else:
        position = (mask.cumsum(1) < (1 if pool == "first" else counts)).sum(1).clamp(max=mask.shape[1] - 1)
        pooled = states[torch.arange(len(states), device=states.device), position]
    return pooled[counts[:, 0] > 0]


def _require_fit(name: str, states: Tensor, mask: Tensor) -> None:
    if mask.shape != states.shape[:2]:
        raise SpectralError(
            f"{name} gives states of shape {tuple(states.shape)}, which a mask of shape {tuple(mask.shape)} "
            "does not describe. Choose other modules or one tower of the model, or use batches with "
            "nothing to leave out."
        )


def _without_sinks(norms: list[Tensor], mask: Tensor | None) -> Tensor:
    """The mask less each sequence's sinks, from every block's (batch, tokens) norms."""
    kept = torch.ones_like(norms[0], dtype=torch.bool) if mask is None else mask.cpu().clone()
    for block in norms:
        _require_fit("A block", block, kept)
    for row, sequence in zip(kept, torch.stack(norms, 1), strict=True):
        if row.any():
            row[row.clone()] = ~is_sink(sequence[:, row, None])
    return kept
