"""α of whole matrices, and of several token ranges of the same matrices."""

import math
from collections.abc import Callable, Collection, Sequence

import numpy as np

from spectral.engine.arrays import Array, as_matrices, in_groups, namespace, scratch, stacked, tile_elements
from spectral.engine.fit import Fit, entropy, fit_spectrum
from spectral.engine.masks import token_mask
from spectral.engine.spectrum import eigenvalues, from_gram, from_svd

Span = tuple[int, int]
"""Tokens from a start up to, and not including, a stop."""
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
        return _fit(_whole(matrices, uncentred), restore)
    kept = token_mask(mask, tuple(np.shape(states)[:-1]), layers_first=layers_first)
    return _fit(_masked(matrices, kept.reshape(count, tokens), uncentred), restore)


def fit_spans(
    states: Array,
    spans: Sequence[Span] | None = None,
    *,
    uncentred: Collection[Span] = (),
    scored: Collection[Span] = (),
) -> list[Fit]:
    """A fit for each span; by default, for all tokens. Spans share one Gram matrix where they can.

    Those also in `uncentred` get `Fit.uncentred_entropy`, and those in `scored` get `Fit.hidden_score`.
    """
    matrices, restore = as_matrices(states)
    spans = [(0, matrices.shape[1])] if spans is None else spans
    distinct = list(dict.fromkeys(spans))
    measured = _measure(matrices, distinct, uncentred, scored)
    fits = {span: _fit(measures, restore) for span, measures in zip(distinct, measured, strict=True)}
    return [fits[span] for span in spans]


def _fit(measures: Measures, restore: Callable[[Array], Array]) -> Fit:
    fields = measures | {
        name: value
        for name, value in vars(fit_spectrum(measures["singular_values"])).items()
        if value is not None
    }
    return Fit(**{name: restore(value) for name, value in fields.items()})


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
    tokens, hidden = matrices.shape[1:]
    side = min(tokens, hidden)
    groups = in_groups(
        lambda group: _spectra(matrices[group], spans, uncentred, scored),
        matrices,
        held=side**2,
        cost=(side + 20) * tokens * hidden,
    )
    return [
        {name: namespace(matrices).concat([part[name] for part in parts]) for name in parts[0]}
        for parts in zip(*groups, strict=True)
    ]


def _spectra(
    matrices: Array, spans: list[Span], uncentred: Collection[Span], scored: Collection[Span]
) -> list[Measures]:
    xp = namespace(matrices)
    tokens, hidden = matrices.shape[1:]
    shared = _gram(matrices) if 0 < tokens <= hidden else None
    spectra = []
    for start, stop in spans:
        states = matrices[:, start:stop]
        length = states.shape[1]
        if not length or not hidden:
            nothing = xp.full((len(states),), math.nan, dtype=xp.float64, device=states.device)
            spectra.append(
                {"singular_values": scratch(states, len(states), 0)}
                | ({"uncentred_entropy": nothing} if (start, stop) in uncentred else {})
                | ({"hidden_score": nothing} if (start, stop) in scored else {})
            )
            continue
        gram = _gram(states) if shared is None else shared[:, start:stop, start:stop]
        if length == 1:
            values = from_svd(states)
        else:
            if length > hidden:
                sums = states.sum(1, dtype=xp.float64)
                centred = gram - sums[:, :, None] * sums[:, None, :] / length
                values, doubtful = from_gram(centred, (sums * sums).sum(-1) / length)
            else:
                values, doubtful = from_gram(*_centred(gram))
            for at in xp.argwhere(doubtful)[:, 0].tolist():
                values[at] = from_svd(states[at])
        measures = {"singular_values": values}
        if (start, stop) in uncentred:
            measures["uncentred_entropy"] = entropy(eigenvalues(gram))
        if (start, stop) in scored:
            measures["hidden_score"] = _hidden_score(states, gram)
        spectra.append(measures)
    return spectra


def _hidden_score(states: Array, gram: Array) -> Array:
    xp = namespace(states)
    tokens, hidden = states.shape[1:]
    if tokens > hidden:
        gram = gram - gram.mean(1)[:, None]
        gram = gram - gram.mean(2)[:, :, None]
    else:
        sums = states.sum(2, dtype=xp.float64)
        gram = gram - sums[:, :, None] * sums[:, None, :] / hidden
    side = gram.shape[-1]
    logarithm = xp.linalg.slogdet(gram + _RIDGE * xp.eye(side, dtype=xp.float64, device=gram.device))[1]
    return (logarithm + (tokens - side) * math.log(_RIDGE)) / tokens


def _gram(matrices: Array) -> Array:
    """Inner products on the short side, of tokens or of features."""
    count, tokens, hidden = matrices.shape
    step, side = max(1, min(count, tile_elements(matrices) // (tokens * hidden))), min(tokens, hidden)
    buffer, gram = scratch(matrices, step, tokens, hidden), scratch(matrices, count, side, side)
    for start in range(0, count, step):
        tile = buffer[: count - start]
        tile[...] = matrices[start : start + step]
        if tokens > hidden:
            tile = tile.mT
        namespace(tile).matmul(tile, tile.mT, out=gram[start : start + step])
    return gram


def _centred(gram: Array) -> tuple[Array, Array]:
    """The Gram of the centred tokens in n - 1 coordinates, and the size of what cancelled.

    This is the Householder reflection that sends the all-ones direction to the last axis, so the
    eigenvalue that centring makes zero is never computed.
    """
    root = gram.shape[-1] ** 0.5
    sums = gram.sum(-1)
    pull = (sums / root + gram[:, -1]) / (root + 1)
    half = pull[:, :-1] - ((pull.sum(-1) / root + pull[:, -1]) / (2 * (root + 1)))[:, None]
    centred = gram[:, :-1, :-1] - half[:, :, None]
    centred -= half[:, None, :]
    return centred, abs(sums.sum(-1)) / root**2
