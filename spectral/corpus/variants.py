"""The spectrum under each choice that the paper varies or leaves open, on a corpus and on its parts."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse

from spectral.corpus.cooccurrence import count_pairs, row_normalised, transitions
from spectral.corpus.protocol import CAPS, COVERAGES, KEPT, PARTS, SEGMENTS, VALUES, VOCABULARY, WINDOWS
from spectral.corpus.spectrum import nonzero_values
from spectral.corpus.words import Ids, Tokenizer, frequency_ranks
from spectral.evidence.format import Arrays, join


@dataclass(frozen=True)
class Variant:
    """Rare words are `skipped` in place, `pooled` into one word, or `deleted` so that neighbours meet."""

    window: int = 1
    forward: bool = False
    cap: int = VOCABULARY
    coverage: int | None = None
    """In per cent. It replaces `cap` with the smallest one that covers as much."""
    rare: Literal["skipped", "pooled", "deleted"] = "skipped"
    tokenizer: Tokenizer = Tokenizer.WORDS
    shuffled: bool = False
    values: int = VALUES


JUDGED = {
    "bigram": Variant(),
    "shuffled": Variant(shuffled=True),
    "punctuation": Variant(tokenizer=Tokenizer.PUNCTUATION),
    "kept": Variant(values=max(KEPT)),
    **{f"window{window}": Variant(window) for window in WINDOWS},
    **{f"cover{share}": Variant(coverage=share) for share in COVERAGES},
}
"""These are also recorded with each segment left out, for intervals."""
VARIANTS = {
    **JUDGED,
    **{f"cap{cap}": Variant(cap=cap) for cap in CAPS},
    **{f"forward{window}": Variant(window, forward=True) for window in WINDOWS},
    "pooled": Variant(rare="pooled"),
    "deleted": Variant(rare="deleted"),
    "punctuation2": Variant(2, tokenizer=Tokenizer.PUNCTUATION),
    "pooled2": Variant(2, rare="pooled"),
    "whitespace": Variant(tokenizer=Tokenizer.WHITESPACE),
}


def variant_matrix(ids: Ids, variant: Variant) -> tuple[sparse.csr_array, float]:
    """The matrix, and the share of `ids` that its vocabulary covers."""
    counts, cap = np.bincount(ids), variant.cap
    if variant.coverage is not None:
        cap = int(np.searchsorted(np.sort(counts)[::-1].cumsum(), len(ids) * variant.coverage / 100)) + 1
    ranks = frequency_ranks(counts, cap)[ids]
    coverage = float(np.mean(ranks >= 0))
    if variant.rare != "skipped":
        ranks = ranks + 1 if variant.rare == "pooled" else ranks[ranks >= 0]
    pairs = count_pairs([ranks], int(ranks.max()) + 1, variant.window)
    return row_normalised(pairs) if variant.forward else transitions(pairs, variant.window), coverage


def variant_rows(ids: Ids, name: str, random: np.random.Generator) -> Arrays:
    """A row for each part of the text. Every part chooses its own vocabulary."""
    variant = VARIANTS[name]
    ids = random.permutation(ids) if variant.shuffled else ids
    segments = np.array_split(ids, SEGMENTS)
    parts = [("whole", ids)]
    if name in JUDGED:
        parts += [("without", np.concatenate(segments[:at] + segments[at + 1 :])) for at in range(SEGMENTS)]
    if name in ("bigram", "shuffled"):
        parts += [(f"1/{count}", piece) for count in PARTS for piece in np.array_split(ids, count)]
    measured = [variant_matrix(piece, variant) for _, piece in parts]
    return {
        "variant": np.array([name] * len(parts)),
        "part": np.array([part for part, _ in parts]),
        "tokens": np.array([len(piece) for _, piece in parts]),
        "vocabulary": np.array([matrix.shape[0] for matrix, _ in measured]),
        "coverage": np.array([coverage for _, coverage in measured]),
        "singular_values": join([nonzero_values(matrix, variant.values)[None] for matrix, _ in measured]),
    }
