"""α of whole matrices, and of several token ranges of the same matrices."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from spectral.engine.arrays import Array, in_groups, namespace, scratch
from spectral.engine.fit import Fit, entropy, fit_spectrum
from spectral.engine.grams import Span, centred_gram, span_grams
from spectral.engine.masks import token_mask
from spectral.engine.spectrum import eigenvalues, from_gram, from_svd, refined
from spectral.engine.states import as_matrices, stacked

Measures = dict[str, Array]
"""Some of the fields of a `Fit`, with one row for each matrix."""

_RIDGE = 1e-3
"""What LLM-Check adds to each eigenvalue."""


def fit_alpha(states: Array, mask: Array | None = None, *, uncentred: bool = False) -> Fit:
    """The power-law fit to the singular values of token-centred (..., tokens, hidden) states.

    A tensor gives tensors on its own device, and anything else NumPy arrays, each of shape (...).

    Args:
        states: In any precision. A tuple or list of layers is stacked on a new first axis.
        mask: (batch, tokens), 1 for a token and 0 for padding, whose states may hold anything. Of
            four-dimensional states, the batch is whichever of the first two axes has its size. Where both
            have, say which with `mask[:, None]` or `mask[None]`.
        uncentred: Also work out `Fit.uncentred_entropy`.
    """
    layers_first = isinstance(states, tuple | list)
    states = stacked(states)
    matrices, restore = as_matrices(states)
    count, tokens, _ = matrices.shape
    if mask is None:
        return _fit(_whole(matrices, uncentred)).map(restore)
    kept = token_mask(mask, tuple(np.shape(states)[:-1]), layers_first=layers_first)
    return _fit(_masked(matrices, kept.reshape(count, tokens), uncentred)).map(restore)


def fit_spans(
    states: Array,
    spans: Sequence[Span],
    *,
    uncentred: Collection[Span] = (),
    scored: Collection[Span] = (),
) -> list[Fit]:
    """A fit for each span. Spans share one Gram matrix where they can.

    Those also in `uncentred` get `Fit.uncentred_entropy`, and those in `scored` get `Fit.hidden_score`.
    """
    matrices, restore = as_matrices(states)
    tokens = range(matrices.shape[1])

    def within(spans: Collection[Span]) -> list[Span]:
        sliced = [tokens[start:stop] for start, stop in spans]
        return [(span.start, span.stop) if span else (0, 0) for span in sliced]

    spans = within(spans)
    distinct = list(dict.fromkeys(spans))
    measured = _measure(matrices, distinct, within(uncentred), within(scored))
    fits = {span: _fit(measures).map(restore) for span, measures in zip(distinct, measured, strict=True)}
    return [fits[span] for span in spans]


def _fit(measures: Measures) -> Fit:
    extras = dict(measures)
    return replace(fit_spectrum(extras.pop("singular_values")), **extras)


def _whole(matrices: Array, uncentred: bool) -> Measures:
    spans = [(0, matrices.shape[1])]
    return _measure(matrices, spans, spans if uncentred else (), ())[0]


def _masked(matrices: Array, kept: np.ndarray, uncentred: bool) -> Measures:
    """Matrices with equally many tokens are measured together, once their padding is dropped."""
    if kept.all():
        return _whole(matrices, uncentred)
    xp = namespace(matrices)
    count, tokens, hidden = matrices.shape
    values = xp.zeros((count, min(tokens - 1, hidden)), dtype=xp.float64, device=matrices.device)
    entropies = scratch(matrices, count)
    lengths = kept.sum(1)
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        places = np.nonzero(kept[rows])[1].reshape(len(rows), length)
        rows, places = (xp.asarray(index, device=matrices.device) for index in (rows, places))
        part = _whole(matrices[rows[:, None], places], uncentred)
        values[rows, : part["singular_values"].shape[1]] = part["singular_values"]
        if uncentred:
            entropies[rows] = part["uncentred_entropy"]
    return {"singular_values": values} | ({"uncentred_entropy": entropies} if uncentred else {})


def _measure(
    matrices: Array, spans: list[Span], uncentred: Collection[Span], scored: Collection[Span]
) -> list[Measures]:
    hidden = matrices.shape[2]
    lengths = [stop - start for start, stop in spans]
    # A GPU sums states in float64 by converting them first.
    summed = [stop - start for start, stop in spans if stop - start > hidden or (start, stop) in scored]

    def work(group: slice) -> list[Measures]:
        grams = span_grams(matrices[group], spans)
        return [
            _of_span(matrices[group, slice(*span)], gram, span in uncentred, span in scored)
            for span, gram in zip(spans, grams, strict=True)
        ]

    groups = in_groups(
        work,
        matrices,
        held=sum(min(length, hidden) ** 2 for length in lengths) + max(summed, default=0) * hidden,
        cost=sum((min(length, hidden) + 20) * length * (hidden + 1000) for length in lengths),
    )
    if len(groups) == 1:
        return groups[0]
    return [
        {name: namespace(matrices).concat([part[name] for part in parts]) for name in parts[0]}
        for parts in zip(*groups, strict=True)
    ]


def _of_span(states: Array, gram: Array, uncentred: bool, scored: bool) -> Measures:
    measures = {"singular_values": _singular_values(states, gram)}
    if uncentred:
        measures["uncentred_entropy"] = entropy(eigenvalues(gram))
    if scored:
        measures["hidden_score"] = _hidden_score(states, gram)
    return measures


def _singular_values(states: Array, gram: Array) -> Array:
    count, tokens, hidden = states.shape
    if not tokens or not hidden:
        return scratch(states, count, 0)
    if tokens == 1:
        return from_svd(states)
    centred, cancelled = centred_gram(states, gram)
    values, doubtful = from_gram(centred, cancelled)
    for at in namespace(states).argwhere(doubtful)[:, 0].tolist():
        values[at] = refined(states[at], centred[at], values[at], cancelled[at])
    return values


def _hidden_score(states: Array, gram: Array) -> Array:
    xp = namespace(states)
    count, tokens, hidden = states.shape
    if not tokens or not hidden:
        return xp.full((count,), math.nan, dtype=xp.float64, device=states.device)
    if tokens > hidden:
        gram = gram - gram.mean(1)[:, None]
        gram = gram - gram.mean(2)[:, :, None]
    else:
        sums = states.sum(2, dtype=xp.float64)
        gram = gram - sums[:, :, None] * sums[:, None, :] / hidden
    side = gram.shape[-1]
    logarithm = xp.linalg.slogdet(gram + _RIDGE * xp.eye(side, dtype=xp.float64, device=gram.device))[1]
    return (logarithm + (tokens - side) * math.log(_RIDGE)) / tokens
