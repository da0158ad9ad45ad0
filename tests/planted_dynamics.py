"""Runs with window tracks and a known truth."""

import numpy as np
from synthetic import run_of

from spectral.engine.windows import window_alpha

PROMPT = 20
APART = np.abs(np.subtract.outer(np.arange(5), np.arange(5)))
WORDS = [" the", " cat", " has", " some", " red", " hats"]
STEPS, ALIKE = ["\n\n", " ="], ["\n", " +"]


def text(rng, tokens):
    """Words, with a paragraph break or an equals sign, and a lookalike of each, now and then."""
    pieces = rng.choice(WORDS, tokens).astype("U8")
    slots = np.cumsum(rng.integers(5, 9, tokens))
    slots = slots[slots < tokens]
    pieces[slots] = rng.choice(STEPS + ALIKE, len(slots))
    return pieces


def tracked_run(changes, *, reasoning=None, task_file=False, **arrays):
    """From ∇α, (responses, layers, PROMPT + response tokens). Each has its own task type, and no repeats.

    A task file's run is as it is shipped: with no categories or types, and none of the prompts' tokens.
    """
    count, layers, positions = np.shape(changes)
    reasoning = count * 3 // 5 if reasoning is None else reasoning
    alpha = (1 + 0.01 * np.cumsum(changes, axis=-1)).astype(np.float32)
    alpha[..., :9] = np.nan
    names = [f"task-{at}" for at in range(count)]
    planted = {
        "id": names,
        "kind": names,
        "category": ["reasoning"] * reasoning + ["factual"] * (count - reasoning),
        "prompt_length": np.full(count, PROMPT),
        "response_length": np.full(count, positions - PROMPT),
        "unlooped_length": np.full(count, positions - PROMPT),
        "tokens": np.tile(np.arange(positions), (count, 1)),
        "pieces": np.full((count, positions - PROMPT), " a"),
        "alpha.whole": np.ones((count, 36 if layers == 5 else layers)),
        "layer_similarity": np.tile(np.eye(layers), (count, 1, 1)),
        "windows": alpha,
        "paper_windows": alpha,
    } | arrays
    if task_file:
        planted |= {"kind": [""] * count, "category": [""] * count}
        planted["tokens"][:, :PROMPT] = -1
    return run_of(planted, suite="problems" if task_file else "dynamics")


def repeating(rng, chance):
    """Token ids, each of which repeats one of the last few with its `chance`: (responses, positions)."""
    tokens = np.tile(np.arange(chance.shape[1]), (len(chance), 1))
    for row, at in np.argwhere(rng.random(chance.shape) < chance):
        tokens[row, at] = tokens[row, max(at - rng.integers(2, 9), 0)]
    return tokens


def walked_run(rng, tokens, carried=0.9, **arrays):
    """A literal random walk over five layers, through the engine. A token's states follow mostly from its id.

    Each layer keeps a share `carried` of the last one's state, and the rest is a new Gaussian step.
    """
    changes, similarity = [], []
    for ids in tokens:
        steps = rng.normal(size=(5, len(ids), 96))[:, ids] + 0.5 * rng.normal(size=(5, len(ids), 96))
        states = np.tensordot(np.linalg.cholesky(carried**APART), steps, 1)
        alpha = np.pad(window_alpha(states), ((0, 0), (9, 0)), mode="edge")
        changes.append(100 * np.diff(alpha, prepend=alpha[:, :1]))
        directions = states / np.linalg.norm(states, axis=-1, keepdims=True)
        similarity.append(np.einsum("ith,jth->ij", directions, directions) / len(ids))
    return tracked_run(changes, tokens=tokens, layer_similarity=similarity, **arrays)
