"""A corpus as a language-modelling task: training text, held-out passages, and n-gram baselines."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spectral.corpus.cooccurrence import count_pairs
from spectral.corpus.protocol import CONTEXT, HELD_OUT, MODEL_VOCABULARY, WIDTH
from spectral.corpus.words import Ids, frequency_ranks
from spectral.errors import SpectralError


@dataclass(frozen=True)
class Split:
    """`train` and `passages`, `(passages, CONTEXT + 1)`, hold ids below `size`; other words have the id 0."""

    train: Ids
    passages: Ids
    size: int


def training_part(ids: Ids) -> Ids:
    """All but the end that is held out."""
    return ids[: round(len(ids) * (1 - HELD_OUT))]


def split(ids: Ids, passages: int) -> Split:
    """Hold out the end of `ids`, and spread up to `passages` over it. It has no say in the vocabulary."""
    train = training_part(ids)
    tokens = frequency_ranks(np.bincount(train, minlength=ids.max() + 1), MODEL_VOCABULARY - 1)[ids] + 1
    held_out, size = tokens[len(train) :], int(tokens.max()) + 1
    passages = min(passages, len(held_out) // (CONTEXT + 1))
    if passages < 1 or size <= WIDTH:
        raise SpectralError(
            f"The corpus is too small for a depth sweep: it has {len(ids):,} words, {size - 1:,} distinct"
            f" in the training part, and needs {round((CONTEXT + 1) / HELD_OUT):,} and {WIDTH}."
        )
    starts = np.arange(passages) * (len(held_out) // passages)
    return Split(tokens[: len(train)], held_out[starts[:, None] + np.arange(CONTEXT + 1)], size)


def ngram_losses(data: Split) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each passage's mean loss in nats under an add-one unigram model, and a Witten-Bell bigram model."""
    before, after = data.passages[:, :-1].ravel(), data.passages[:, 1:].ravel()
    counts = np.bincount(data.train, minlength=data.size) + 1
    unigram = (counts / counts.sum())[after]
    pairs = count_pairs([data.train], data.size)
    kinds = np.diff(pairs.indptr).clip(1)[before]
    bigram = (pairs[before, after] + kinds * unigram) / (pairs.sum(axis=1)[before] + kinds)
    unigram_loss, bigram_loss = -np.log([unigram, bigram]).reshape(2, -1, CONTEXT).mean(axis=-1)
    return unigram_loss, bigram_loss
