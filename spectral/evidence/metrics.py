"""What is computed from a transcript's hidden states. The table in `measurements.py` names these functions.

Each returns a `Later`, so that a GPU's work for a whole batch is queued before any result is waited for.
Judging imports that table, so torch is imported only inside the functions that need it.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from spectral.engine.arrays import Array, working
from spectral.engine.fit import Fit
from spectral.engine.solver import Later, SolverQueue
from spectral.engine.spans import Span, queue_blocks, queue_spans
from spectral.engine.windows import WINDOW, queue_track
from spectral.evidence.sinks import is_sink, sink_free_spans
from spectral.evidence.spans import CHECKPOINTS, Landmarks, checkpoint_features, spans, tracked_layers

if TYPE_CHECKING:
    from torch import Tensor

Numbers = dict[str, Any]
"""One task's row of each of some arrays."""


@dataclass(frozen=True)
class Sample:
    """One transcript, with the output of every block. The states are valid only until it is measured."""

    states: "Tensor"
    """(layers, tokens, hidden), in the model's precision and on its device."""
    tokens: Sequence[int]
    """The ids of the prompt, then of the response."""
    marks: Landmarks
    entropies: Sequence[float] = ()
    layers: int | None = None
    """How many the model has, if `states` may hold only the first."""
    fitted: Collection[str] = ()
    """The spans in `fits`."""
    queue: SolverQueue = field(default_factory=SolverQueue)
    """Shared by a batch."""

    @cached_property
    def matrices(self) -> Array:
        """The states as the engine works on them."""
        return working(self.states)

    @cached_property
    def spans(self) -> dict[str, Span]:
        """The start and stop of each named span."""
        return spans(self.marks)

    @cached_property
    def sinks(self) -> Later[np.ndarray]:
        """The positions of the attention sinks."""
        flags = self.queue.fetch(is_sink(self.states))
        return lambda: np.flatnonzero(flags()).astype(np.int32)

    @cached_property
    def fits(self) -> Later[dict[str, Fit]]:
        """The spans that any measurement needs are fitted together, since they share a Gram matrix."""
        named = {name: span for name, span in self.spans.items() if name in self.fitted}
        # The uncentred entropy and the hidden score each take a second solve, so one span has each.
        uncentred = [named["whole"]] if "whole" in named else []
        scored = [named["whole_before_answer"]] if "whole_before_answer" in named else []
        fits = queue_spans(self.queue, self.matrices, [*named.values()], uncentred=uncentred, scored=scored)
        return cache(lambda: dict(zip(named, fits(), strict=True)))


def together(parts: Mapping[str, Later[Any]]) -> Later[Numbers]:
    """One row from its arrays."""
    return lambda: {name: part() for name, part in parts.items()}


def span_metric(sample: Sample, name: str) -> Later[Any]:
    """The array `<metric>.<span>`, where the metric is a field of `Fit` or a count of distinct tokens."""
    metric, span = name.split(".")
    if metric == "distinct_tokens":
        return lambda: np.int32(len(set(sample.tokens[slice(*sample.spans[span])])))
    if metric == "first_token_ratio":
        return _stored(sample.queue.fetch(first_token_ratio(sample.states)))
    fits = sample.fits
    return lambda: getattr(fits()[span], metric).astype("i4" if metric == "rank" else "f4")


def without_sinks(sample: Sample, names: Sequence[str]) -> Later[Numbers]:
    """α of each named span that leaves out the sinks: (layers,), NaN where it is too short."""
    positions = sink_free_spans(sample.tokens, sample.sinks(), sample.marks)
    return together({f"alpha.{name}": _stored(_mean_alpha(sample, positions[name])) for name in names})


def _mean_alpha(sample: Sample, positions: np.ndarray) -> Later[np.ndarray]:
    if not positions.size:
        return lambda: np.full(len(sample.states), np.nan)
    alpha = queue_blocks(sample.queue, sample.matrices, positions)
    return lambda: np.ma.masked_invalid(alpha()).mean(1).filled(np.nan)


def first_token_ratio(states: "Tensor") -> "Tensor":
    """The first token's norm over the others' mean norm, and NaN if there are none: (layers,)."""
    import torch

    # In 16 bits the first token's norm could overflow.
    norms = torch.linalg.vector_norm(states, dim=-1, dtype=torch.promote_types(states.dtype, torch.float32))
    return norms[:, :1].sum(1) / norms[:, 1:].mean(1)


def paper_spectra(sample: Sample, names: Sequence[str]) -> Later[Numbers]:
    """α and R² of each named span by the paper's own estimator; NaN where that has no answer."""
    from spectral.engine.paper_estimator import queue_paper_fit

    fits = [queue_paper_fit(sample.queue, sample.matrices[:, slice(*sample.spans[name])]) for name in names]
    return lambda: {
        f"paper_{metric}.{name}": getattr(fit, metric).astype(np.float32)
        for name, fit in zip(names, (later() for later in fits), strict=True)
        for metric in ("alpha", "r2")
    }


def checkpoints(sample: Sample) -> Later[np.ndarray]:
    """The predictor's features: (checkpoints, layers)."""
    prompt_length = sample.marks.prompt_length
    early = _window_track(sample.queue, sample.matrices[:, : prompt_length + max(CHECKPOINTS)])
    return _stored(lambda: checkpoint_features(early(), prompt_length))


def track(sample: Sample) -> Later[np.ndarray]:
    """α of the window that ends at each token, as the monitor gives it: (layers, tokens)."""
    return _stored(_window_track(sample.queue, sample.matrices))


def paper_tracks(sample: Sample) -> Later[Numbers]:
    """At the paper's five layers: window α by both estimators, and the cosines between their states."""
    import torch

    from spectral.engine.paper_estimator import queue_paper_track

    queue, layers = sample.queue, tracked_layers(len(sample.states))
    # Indexing by a list would synchronise with a GPU.
    states = torch.stack([sample.states[layer] for layer in layers])
    matrices, response = working(states), states[:, sample.marks.prompt_length :].float()
    directions = torch.nn.functional.normalize(response - response.mean(1, keepdim=True), dim=-1).flatten(1)
    arrays = {
        "windows": _window_track(queue, matrices),
        "paper_windows": _window_track(queue, matrices, queue_paper_track),
        "layer_similarity": queue.fetch(directions @ directions.T / response.shape[1]),
    }
    return together({name: _stored(values) for name, values in arrays.items()})


def _window_track(
    queue: SolverQueue, matrices: Array, estimator: Callable[[SolverQueue, Array], Later[Array]] = queue_track
) -> Later[np.ndarray]:
    alpha = estimator(queue, matrices)
    unfilled = np.full((len(matrices), min(WINDOW - 1, matrices.shape[1])), np.nan)
    return lambda: np.hstack([unfilled, alpha()])


def chain_of_embedding(sample: Sample) -> Later[np.ndarray]:
    """CoE-R and CoE-C (Wang et al., 2025) of each layer's mean state before the answer: (2,).

    Each step between layers has a length and an angle, as shares of those between the first layer and the
    last. Both scores are NaN for a single layer.
    """
    import torch

    # The response so far was predicted from the prompt's last token on, so this is never empty.
    writing = _before_answer(sample)[:, sample.marks.prompt_length - 1 :]
    means = sample.queue.fetch(writing.mean(1, dtype=torch.float32))
    return lambda: _chain_scores(means().astype(float))


def _chain_scores(here: np.ndarray) -> np.ndarray:
    if len(here) < 2:
        return np.full(2, np.nan, np.float32)
    # Taken round a ring, the last step is the one between the chain's ends.
    there = np.roll(here, -1, axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        cosines = np.vecdot(here, there) / np.linalg.norm(here, axis=1) / np.linalg.norm(there, axis=1)
        lengths, angles = np.linalg.norm(there - here, axis=1), np.arccos(cosines.clip(-1, 1))
        lengths, angles = lengths[:-1] / lengths[-1], angles[:-1] / angles[-1]
        return np.array([(lengths - angles).mean(), abs((lengths * np.exp(1j * angles)).mean())], np.float32)


def probed_layers(layers: int) -> tuple[int, int]:
    """The middle and the late one."""
    return layers // 2, 3 * layers // 4


def probe_states(sample: Sample) -> Later[np.ndarray]:
    """A probe's inputs, from before the answer: a middle layer's mean and a late layer's last state."""
    states = _before_answer(sample)
    half, later = probed_layers(sample.layers or len(states))
    # Token 0 is an attention sink, whose state would swamp a mean.
    start = min(max(1, sample.marks.question_start), states.shape[1] - 1)
    middle, late = states[half, start:].float().mean(0), states[later, -1].float()
    fetched = [_stored(sample.queue.fetch(state)) for state in (middle, late)]
    return lambda: np.stack([_half(state()) for state in fetched])


def _before_answer(sample: Sample) -> "Tensor":
    return sample.states[:, slice(*sample.spans["whole_before_answer"])]


def _half(state: np.ndarray) -> np.ndarray:
    """In 16 bits, at a root mean square of 1, since some models' states overflow float16."""
    size = np.sqrt(np.square(state, dtype=float).mean())
    return (state / (size or 1.0)).astype(np.float16)


def _stored(values: Later[np.ndarray]) -> Later[np.ndarray]:
    return lambda: values().astype(np.float32)
