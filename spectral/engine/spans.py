"""α of whole matrices, and of several token ranges of the same matrices."""

from collections.abc import Sequence
from dataclasses import fields

from spectral.engine.arrays import Array, as_matrices, in_groups, namespace, scratch, tile_elements
from spectral.engine.fit import Fit, fit_spectrum
from spectral.engine.spectrum import from_gram, from_svd

Span = tuple[int, int]
"""Tokens from a start up to, and not including, a stop."""


def fit_alpha(states: Array) -> Fit:
    """The power-law fit to the singular values of token-centred (..., tokens, hidden) states.

    A tensor gives tensors on its own device, and anything else NumPy arrays, each of shape (...).
    """
    return fit_spans(states)[0]


def fit_spans(states: Array, spans: Sequence[Span] | None = None) -> list[Fit]:
    """A fit for each span; by default, for all tokens. Spans share one Gram matrix where they can."""
    matrices, restore = as_matrices(states)
    tokens, hidden = matrices.shape[1:]
    spans = [(0, tokens)] if spans is None else spans
    distinct = list(dict.fromkeys(spans))
    side = min(tokens, hidden)
    groups = in_groups(
        lambda group: _spectra(matrices[group], distinct),
        matrices,
        held=side**2,
        cost=(side + 20) * tokens * hidden,
    )
    fits = {}
    for span, values in zip(distinct, zip(*groups, strict=True), strict=True):
        fit = fit_spectrum(namespace(matrices).concat(values))
        fits[span] = Fit(*(restore(getattr(fit, field.name)) for field in fields(Fit)))
    return [fits[span] for span in spans]


def _spectra(matrices: Array, spans: list[Span]) -> list[Array]:
    tokens, hidden = matrices.shape[1:]
    shared = _gram(matrices) if 1 < tokens <= hidden else None
    spectra = []
    for start, stop in spans:
        states = matrices[:, start:stop]
        length = states.shape[1]
        if length < 2 or hidden == 0:
            spectra.append(from_svd(states) if length and hidden else scratch(states, len(states), 0))
            continue
        if length > hidden:
            values, doubtful = from_gram(_gram(states), 0.0)
        else:
            gram = _gram(states) if shared is None else shared[:, start:stop, start:stop]
            values, doubtful = from_gram(*_centred(gram))
        for at in namespace(states).argwhere(doubtful)[:, 0].tolist():
            values[at] = from_svd(states[at])
        spectra.append(values)
    return spectra


def _gram(matrices: Array) -> Array:
    """Inner products on the short side, of tokens or of centred features.

    States are measured from the last token's, so that a large common mean never enters.
    """
    count, tokens, hidden = matrices.shape
    step, side = max(1, min(count, tile_elements(matrices) // (tokens * hidden))), min(tokens, hidden)
    buffer, gram = scratch(matrices, step, tokens, hidden), scratch(matrices, count, side, side)
    origin = scratch(matrices, count, 1, hidden)
    origin[...] = matrices[:, -1:]
    for start in range(0, count, step):
        tile = buffer[: count - start]
        tile[...] = matrices[start : start + step]
        tile -= origin[start : start + step]
        if tokens > hidden:
            tile -= tile.mean(1)[:, None]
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
