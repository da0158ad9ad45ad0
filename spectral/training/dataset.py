"""The spectrum of every block, or of named modules, across a data set."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from operator import length_hint
from re import escape, fullmatch
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

from spectral.engine.streaming import FIT_RANGE, StreamingSpectrum, checked_range
from spectral.errors import SpectralError
from spectral.inference.architectures import model_blocks
from spectral.inference.memory import memory
from spectral.progress import progress as progress_bar
from spectral.training.features import POOLS, batch_features, random_state_kept

_SOLVER_MATRICES = 3
"""What the eigenvalues of one covariance need beside it, in matrices of its size."""


def profile_dataset(
    model: nn.Module,
    batches: Iterable[Any],
    pool: str = "mean",
    modules: str | Iterable[str] | None = None,
    *,
    sinks: bool = True,
    fit_range: tuple[int, int] = FIT_RANGE,
    distributed: bool = False,
    progress: bool = True,
) -> pd.DataFrame:
    """Measure RankMe, α-ReQ and the other spectral summaries of every block's output, across a data set.

    The model runs as it is, in evaluation mode. It and the global random generators are left as they were.

    Args:
        model: A transformers model, or with `modules` any `nn.Module`.
        batches: What the model takes: dicts of keywords, or tensors. An `attention_mask` is heeded.
        pool: How (batch, tokens, width) states become samples: each sequence's `mean`, its `first` or `last`
            token, or all its `tokens`. A (batch, channels, height, width) output has a token for each pixel,
            and a (batch, width) output is taken as it is.
        modules: Names from `model.named_modules()`, to measure instead of the blocks. `*` stands for any text
            but a dot. A module that runs twice in a forward pass gets a second row, `name#2`.
        sinks: False leaves out attention sinks, the tokens with over 5 times their sequence's median norm
            in any block.
        fit_range: The first and last eigenvalue of α-ReQ's fit, counted from 1.
        distributed: Whether each rank of `torch.distributed` passes its own share of the batches. Every rank
            then gets the table of all of them.
        progress: Whether to show progress on standard error, if `batches` has a length.

    Returns:
        A row for each module in the order of running, with `layer` (from 0), `module` (its name), and the
        fields of `StreamingSpectrum.compute`: `rankme`, `alpha_req`, `alpha`, `samples` and more.

    Example:
        >>> batches = [tokenizer(part, padding=True, return_tensors="pt") for part in chunks]
        >>> spectral.profile_dataset(model, batches)[["layer", "rankme", "alpha_req"]]
    """
    if not isinstance(model, nn.Module):
        raise SpectralError(f"The model must be a loaded torch module, not a {type(model).__name__}.")
    if pool not in POOLS:
        raise SpectralError(f"pool must be one of {', '.join(POOLS)}, not {pool!r:.60}.")
    checked_range(fit_range)
    require_batches(batches)
    chosen, sink_blocks = _chosen(model, modules), [] if sinks else list(dict.fromkeys(model_blocks(model)))
    _require_room([_declared_width(model, module) for module in chosen.values()])
    streams: dict[str, StreamingSpectrum] = defaultdict(StreamingSpectrum)
    total = length_hint(batches)
    with random_state_kept(model), progress_bar("profile", total, shown=progress and total > 0) as advance:
        for at, batch in enumerate(batches):
            features = batch_features(model, batch, chosen, pool, sink_blocks)
            if not streams:  # Not every module declares its width.
                _require_room([(each.shape[1], each.device) for each in features.values()])
            for name in list(features):
                try:
                    streams[name].update(features.pop(name))
                except SpectralError as error:
                    raise SpectralError(f"In batch {at}, at {name}: {error}") from None
            advance(at + 1)
    if distributed:  # Every rank has to raise, or the others would wait for ever.
        working = StreamingSpectrum().update(torch.zeros(int(bool(streams)), 1)).across_ranks().samples
        if idle := torch.distributed.get_world_size() - working:
            raise SpectralError(f"There are no batches on {idle} of the ranks. Give each at least one.")
    if not streams:
        raise SpectralError("There are no batches. A generator is empty once it has been read.")
    rows = [
        {"layer": layer, "module": name}
        | vars((stream.across_ranks() if distributed else stream).compute(fit_range))
        for layer, (name, stream) in enumerate(streams.items())
    ]
    return pd.DataFrame(rows)


def require_batches(batches: Any) -> None:
    """Refuses a single batch, since iterating over it would give its keys or its samples."""
    if not isinstance(batches, Iterable) or isinstance(batches, Mapping | Tensor | str):
        raise SpectralError(
            f"batches must be an iterable of batches, not a {type(batches).__name__}. Try [batch]."
        )


def _chosen(model: nn.Module, patterns: str | Iterable[str] | None) -> dict[str, nn.Module]:
    """The modules to measure, by their names without `torch.compile`'s wrappers."""
    named: dict[str, nn.Module] = {}
    for name, module in model.named_modules():
        named.setdefault(".".join(part for part in name.split(".") if part != "_orig_mod"), module)
    if patterns is None:
        blocks = set(model_blocks(model))
        return {name: module for name, module in named.items() if module in blocks}
    listed = (
        list(patterns) if isinstance(patterns, Iterable) and not isinstance(patterns, str) else [patterns]
    )
    if not listed or not all(isinstance(pattern, str) for pattern in listed):
        raise SpectralError("modules must be one or more names or patterns, such as 'model.layers.*.mlp'.")
    chosen: dict[str, nn.Module] = {}
    for pattern in listed:
        rule = escape(pattern).replace(r"\*", "[^.]*")
        matched = {name: module for name, module in named.items() if fullmatch(rule, name)}
        if not matched:
            near = [name for name in named if name.endswith(pattern.split(".")[-1])] or list(named)[1:]
            raise SpectralError(
                f"The pattern {pattern!r} matches no module. Names are like {near[:3]}, "
                "and * stands for any text but a dot."
            )
        chosen |= matched
    return chosen


def _declared_width(model: nn.Module, module: nn.Module) -> tuple[int, torch.device]:
    """A module's width as far as it is known before it runs, or else 0; and its device."""
    width = getattr(module, "out_features", getattr(getattr(model, "config", None), "hidden_size", 0))
    weights = (each for owner in (module, model) for each in owner.parameters() if not each.is_meta)
    return width if isinstance(width, int) else 0, next(weights, torch.empty(0)).device


def _require_room(widths: list[tuple[int, torch.device]]) -> None:
    for device, count in Counter(device for _, device in widths).items():
        sizes = [8 * width**2 for width, place in widths if place == device]
        needed, free = sum(sizes) + _SOLVER_MATRICES * max(sizes), memory(device)[0]
        if device.type == "cuda":  # In training, torch's allocator has reserved most of what is unused.
            free += torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        if needed > free:
            raise SpectralError(
                f"The covariances of {count} modules need {needed / 1e9:,.1f} GB, and {device} has "
                f"{free / 1e9:,.1f} GB free. Measure fewer or narrower ones with modules=."
            )
