"""Float64 Gram matrices of states, on their short side, shared between spans where they overlap."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from spectral.engine.arrays import Array, is_tensor, namespace, tile_elements

Span = tuple[int, int]
"""Tokens from a start up to, and not including, a stop."""

_FEW_ROWS, _SMALL_PRODUCT = 48, 10**6
"""OpenBLAS has a quicker route for a general product of this many steps, but none for a symmetric one."""
_WIDEST_TILE = 2**24


def span_grams(matrices: Array, spans: Sequence[Span]) -> Iterator[Array]:
    """For each span in turn, the products of its tokens, or of its features if those are fewer.

    Token Grams are blocks of a larger one, and must not be written to. Feature Grams are sums over the
    stretches between the spans' ends.
    """
    hidden = matrices.shape[2]
    covers = _covers([(start, stop) for start, stop in spans if stop - start <= hidden], 2 * hidden)
    of_tokens = {(start, stop): products(matrices[:, start:stop]) for start, stop in covers}
    ends = sorted({end for start, stop in spans if stop - start > hidden for end in (start, stop)})
    of_features = {(start, stop): products(matrices[:, start:stop].mT) for start, stop in pairwise(ends)}
    for start, stop in spans:
        if stop - start > hidden:
            parts = [gram for (first, last), gram in of_features.items() if start <= first and last <= stop]
            yield sum(parts[1:], parts[0])
        else:
            first, last = next(cover for cover in covers if cover[0] <= start and stop <= cover[1])
            block = slice(start - first, stop - first)
            yield of_tokens[first, last][:, block, block]


def _covers(spans: list[Span], longest: int) -> list[Span]:
    """Ranges of at most `longest` tokens, such that each span lies within one."""
    covers: list[Span] = []
    for start, stop in sorted(spans):
        if covers and start < covers[-1][1] and stop - covers[-1][0] <= longest:
            covers[-1] = (covers[-1][0], max(stop, covers[-1][1]))
        else:
            covers.append((start, stop))
    return covers


def products(rows: Array) -> Array:
    """`rows @ rows.mT` in float64, for (matrices, rows, columns) of any precision, a tile at a time."""
    xp = namespace(rows)
    count, side, columns = rows.shape
    gram = xp.zeros((count, side, side), dtype=xp.float64, device=rows.device)
    if not side or not columns:
        return gram
    in_halves = 4 <= side <= _FEW_ROWS and not is_tensor(rows)
    width = min(columns, _SMALL_PRODUCT // side**2 if in_halves else max(1, _WIDEST_TILE // side))
    together = max(1, min(count, tile_elements(rows) // (side * width)))
    buffer = xp.empty_like(rows[:together, :, :width], dtype=xp.float64)
    parts = [slice(side // 2), slice(side // 2, side)] if in_halves else [slice(side)]
    for first in range(0, count, together):
        group = slice(first, first + together)
        for start in range(0, columns, width):
            tile = buffer[: count - first, :, : columns - start]
            tile[...] = rows[group, :, start : start + width]
            for part in parts:
                gram[group, part] += tile[:, part] @ tile.mT
    return gram


def centred_gram(states: Array, gram: Array) -> tuple[Array, Array]:
    """From `span_grams`, the Gram of the token-centred states, and the size of what cancelled in it.

    Tokens are reflected so that the all-ones direction becomes the last axis, which is then dropped: the
    eigenvalue that centring makes zero is never computed.
    """
    tokens, hidden = states.shape[1:]
    if tokens > hidden:
        sums = states.sum(1, dtype=namespace(states).float64) / tokens**0.5
        return gram - sums[:, :, None] * sums[:, None, :], (sums * sums).sum(-1)
    root = tokens**0.5
    sums = gram.sum(-1)
    pull = (sums / root + gram[:, -1]) / (root + 1)
    half = pull[:, :-1] - ((pull.sum(-1) / root + pull[:, -1]) / (2 * (root + 1)))[:, None]
    centred = gram[:, :-1, :-1] - half[:, :, None]
    centred -= half[:, None, :]
    return centred, abs(sums.sum(-1)) / tokens


def centred_rows(states: Array) -> Array:
    """For one (tokens, hidden) matrix, the float64 rows whose products `centred_gram` gives."""
    tokens, hidden = states.shape
    rows = namespace(states).asarray(states, dtype=namespace(states).float64)
    if tokens > hidden:
        return (rows - rows.mean(0)).mT
    root = tokens**0.5
    return rows[:-1] - (rows.sum(0) / root + rows[-1]) / (root + 1)
