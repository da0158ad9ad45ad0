"""Small seeded corpora."""

import numpy as np


def zipf_ids(tokens, words, seed=0):
    """Word frequencies like a language's, and a next word that depends on the last."""
    random = np.random.default_rng(seed)
    weights = 1 / np.arange(1, words + 1)
    ids = random.choice(words, tokens, p=weights / weights.sum())
    follows = np.flatnonzero(random.random(tokens - 1) < 0.3)
    ids[follows + 1] = (7 * ids[follows] + 1) % words
    return ids.astype(np.int32)


def text_of(ids):
    return "".join(f"w{word}" + (" " if at % 12 else ".\n") for at, word in enumerate(ids.tolist(), 1))


def written(path, ids):
    path.write_text(text_of(ids), encoding="utf-8")
    return path
