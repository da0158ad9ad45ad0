"""Dynamics runs with a known truth."""

import numpy as np
from synthetic import run_of

PROMPT = 20
WORDS = [" the", " cat", " has", " some", " red", " hats"]


def changes(rng, correlation, tokens):
    """∇α (layers, tokens) whose correlation between layers is this function of their distance."""
    return np.linalg.cholesky(correlation + 1e-9 * np.eye(len(correlation))) @ rng.normal(
        size=(len(correlation), tokens)
    )


def distances(layers):
    return np.abs(np.subtract.outer(np.arange(layers), np.arange(layers)))


def text(rng, tokens):
    """Words, with a paragraph break or an equals sign, and a lookalike of each, now and then."""
    pieces = rng.choice(WORDS, tokens).astype("U8")
    slots = np.cumsum(rng.integers(5, 9, tokens))
    slots = slots[slots < tokens]
    pieces[slots] = rng.choice(["\n\n", " =", "\n", " +"], len(slots))
    return pieces


def dynamics_run(real, pieces=None, shuffled=None, reasoning=None):
    """From ∇α of each generation, (generations, layers, PROMPT + response tokens)."""
    real = np.asarray(real)
    count, _, positions = real.shape
    reasoning = count * 3 // 5 if reasoning is None else reasoning

    def track(steps):
        alpha = 1 + 0.01 * np.cumsum(steps, axis=-1)
        alpha[..., :9] = np.nan
        return alpha.astype(np.float32)

    other = track(real if shuffled is None else shuffled)
    arrays = {
        "id": [f"task-{at}" for at in range(count)],
        "category": ["reasoning"] * reasoning + ["factual"] * (count - reasoning),
        "prompt_length": np.full(count, PROMPT),
        "response_length": np.full(count, positions - PROMPT),
        "unlooped_length": np.full(count, (positions - PROMPT) // 2),
        "tokens": np.tile(np.arange(positions), (count, 1)),
        "pieces": np.full((count, positions - PROMPT), " a") if pieces is None else pieces,
        "track": track(real),
        "track.shuffled": other,
        "track.shuffled_response": other,
    }
    return run_of(arrays, suite="dynamics", protocol={"window": 10})
