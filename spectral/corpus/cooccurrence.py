"""Sparse co-occurrence counts of a stream of words (Spectral Depth Theory §2.2)."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from spectral.corpus.words import Ids


def count_pairs(blocks: Iterable[Ids], size: int, window: int = 1) -> sparse.csr_array:
    """`(size, size)`: how often the column's word follows the row's within `window`, weighted 1/distance.

    A negative id keeps its place in the text and pairs with nothing. Pairs span the blocks' edges.
    """
    total = sparse.csr_array((size, size))
    before = np.empty(0, np.int32)
    for block in blocks:
        ids = np.concatenate([before, block])
        for distance in range(1, min(window, len(ids) - 1) + 1):
            start = max(len(before), distance)
            total += _tally(ids[start - distance : -distance], ids[start:], size) / distance
        before = ids[-window:]
    return total


def _tally(first: Ids, second: Ids, size: int) -> sparse.csr_array:
    # Sorting one narrow key a pair is several times faster than letting SciPy sum the duplicates.
    key = np.min_scalar_type(size * size)
    pairs = (first.astype(key) * key.type(size) + second.astype(key))[(first | second) >= 0]
    keys, counts = np.unique(pairs, return_counts=True)
    starts = np.searchsorted(keys, np.arange(size + 1, dtype=key) * key.type(size))
    layout = (counts.astype(np.float64), (keys % size).astype(np.int32), starts.astype(np.int32))
    return sparse.csr_array(layout, shape=(size, size))


def row_normalised(counts: sparse.csr_array) -> sparse.csr_array:
    """Rows as probabilities. A word that nothing follows keeps a row of zeros."""
    totals = np.repeat(counts.sum(axis=1), np.diff(counts.indptr))
    return sparse.csr_array((counts.data / totals, counts.indices, counts.indptr), shape=counts.shape)


def transitions(pairs: sparse.csr_array, window: int) -> sparse.csr_array:
    """The matrix whose spectrum is taken: the next word for window 1, both sides for wider windows."""
    return row_normalised(pairs if window == 1 else pairs + pairs.T)
