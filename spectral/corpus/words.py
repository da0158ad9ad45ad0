"""Text to word ids. Arrow splits and hashes each block, so Python sees a distinct word once a block."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from itertools import chain, count, tee

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
from numpy.typing import NDArray

from spectral.errors import SpectralError

Ids = NDArray[np.int32]


class Tokenizer(StrEnum):
    """What counts as a word: a run of letters and digits, also each mark, or all between white space."""

    WORDS = "words"
    PUNCTUATION = "punctuation"
    WHITESPACE = "whitespace"


# The standard `\w` leaves out combining marks, and so would cut Hindi or Thai words apart.
_WORD = r"[\p{L}\p{N}_][\p{L}\p{M}\p{N}_]*"
_PATTERNS = {
    Tokenizer.WORDS: regex.compile(_WORD),
    Tokenizer.PUNCTUATION: regex.compile(rf"{_WORD}|[^\s\ufeff]"),
    Tokenizer.WHITESPACE: regex.compile(r"[^\s\ufeff]+"),
}
_ASCII_WORDS = bytes(b if b > 127 or chr(b).isalnum() or chr(b) == "_" else 32 for b in range(256)).lower()


class Lexicon:
    """Numbers words in the order in which they first appear, over any number of blocks."""

    def __init__(self, tokenizer: Tokenizer | str = Tokenizer.WORDS) -> None:
        if tokenizer not in _PATTERNS:
            raise SpectralError(f"There is no tokenizer {tokenizer!r}. Choose from {', '.join(Tokenizer)}.")
        self._tokenizer = Tokenizer(tokenizer)
        self._ids: defaultdict[str, int] = defaultdict(count().__next__)

    def __len__(self) -> int:
        return len(self._ids)

    def encode(self, text: str) -> Ids:
        """The ids of the lower-cased, composed (NFC) words of `text`."""
        only_words = self._tokenizer == Tokenizer.WORDS
        # JSON can spell a lone surrogate, which is no letter.
        data = text.encode(errors="replace").translate(_ASCII_WORDS if only_words else None).strip()
        if not data:
            return np.empty(0, np.int32)
        bounds = pa.py_buffer(np.array([0, len(data)], np.int64))
        whole = pa.LargeStringArray.from_buffers(1, bounds, pa.py_buffer(data))
        pieces = pc.ascii_split_whitespace(whole).flatten().dictionary_encode()
        distinct = pieces.dictionary.to_pylist()

        # A piece is one word already, unless it holds characters that the table above left alone.
        plain = np.array(pc.string_is_ascii(pieces.dictionary)) & only_words
        sizes, runs, start = np.ones(len(distinct), np.int32), [], 0
        for at in np.flatnonzero(~plain).tolist():
            words = _PATTERNS[self._tokenizer].findall(unicodedata.normalize("NFC", distinct[at].lower()))
            runs += [distinct[start:at], words]
            sizes[at], start = len(words), at + 1
        runs.append(distinct[start:])
        ids = np.fromiter(map(self._ids.__getitem__, chain.from_iterable(runs)), np.int32)
        offsets = np.concatenate([[0], sizes.cumsum()]).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, ids).take(pieces.indices).flatten().to_numpy()

    def stream(self, blocks: Iterable[str], limit: int | None = None) -> Iterator[Ids]:
        """The ids of each block, reading no further than the first `limit` words need."""
        for block in blocks:
            ids = self.encode(block)[:limit]
            yield ids
            if limit is not None and (limit := limit - len(ids)) == 0:
                return


def word_ids(blocks: Iterable[str], limit: int, tokenizers: Sequence[Tokenizer]) -> dict[Tokenizer, Ids]:
    """The first `limit` ids under each tokenizer. The text is read once, as standard input has to be."""
    return {
        tokenizer: np.concatenate([np.empty(0, np.int32), *Lexicon(tokenizer).stream(copy, limit)])
        for tokenizer, copy in zip(tokenizers, tee(blocks, len(tokenizers)), strict=True)
    }


def frequency_ranks(counts: NDArray[np.integer], cap: int) -> Ids:
    """Each word's place by frequency, earlier words first among equals; -1 if absent or past `cap`."""
    kept = np.argsort(-counts, kind="stable")[: min(cap, int(np.count_nonzero(counts)))]
    ranks = np.full(len(counts), -1, np.int32)
    ranks[kept] = np.arange(len(kept))
    return ranks
