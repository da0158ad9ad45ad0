"""Runs of the phase and texts suites in which α is whatever a test plants, as a function of each span."""

from dataclasses import asdict, dataclass
from zlib import crc32

import numpy as np
from synthetic import run_of, subject_of

from spectral.evidence.spans import Landmarks, spans

TYPES = {
    "phase": ["reasoning"] * 13 + ["factual"] * 6 + ["random"] * 2,
    "texts": ["reasoning"] * 20 + ["factual"] * 20,
}
STORED = ("whole", "prompt", "response", "response_unlooped", "prompt_matched", "response_matched")
LAYERS = 6


@dataclass(frozen=True)
class Span:
    """What a planted α may depend on. Each has a value for every task."""

    reasoning: np.ndarray
    response: bool
    tokens: np.ndarray
    distinct: np.ndarray
    looped: np.ndarray
    """The share of its tokens that lie in a loop."""
    wording: np.ndarray
    """Something else in the text, higher in reasoning, that no count shows."""


def planted_run(suite, effect, noise, rng, norm):
    """α is 1 + effect + noise, which is partly shared within a task type.

    All models get the same texts. As in real ones, reasoning is longer, more repetitive and loops more.
    """
    shared = np.random.default_rng(0)
    kinds = np.repeat(np.arange(len(TYPES[suite])), 3)
    categories = np.array(TYPES[suite])[kinds]
    reasoning = categories == "reasoning"

    def varying():
        return shared.normal(size=kinds.max() + 1)[kinds] + 0.3 * shared.normal(size=len(kinds))

    prompt, unlooped = (np.exp(size + 0.3 * (reasoning + varying())).astype(int) for size in (3, 4))
    response = unlooped * (np.where(reasoning, 3, 2) if suite == "phase" else 1)
    marks = [Landmarks(2, *lengths, 0) for lengths in zip(prompt, response, unlooped, strict=True)]
    arrays = {name: [asdict(mark)[name] for mark in marks] for name in asdict(marks[0])}
    arrays |= {"category": categories, "kind": kinds.astype(str)}
    variety, writing, wording = (
        -0.7 + 0.12 * (varying() - reasoning),
        0.1 * (varying() - 1),
        varying() + 3 * reasoning,
    )
    for name in STORED:
        start, stop = np.array([spans(mark)[name] for mark in marks]).T
        tokens, looped = stop - start, np.maximum(stop - prompt - unlooped, 0)
        is_response = name.startswith("response")
        distinct = np.maximum(np.round((tokens - looped) * np.exp(variety + is_response * writing)), 2)
        span = Span(reasoning, is_response, tokens, distinct, looped / tokens, wording)
        scatter = rng.normal(size=kinds.max() + 1)[kinds] + rng.normal(size=len(kinds))
        alpha = np.repeat((1 + effect(span) + noise * scatter)[:, None], LAYERS, 1)
        arrays |= {f"alpha.{name}": alpha, f"paper_alpha.{name}": alpha, f"paper_r2.{name}": alpha - 0.1}
        arrays[f"distinct_tokens.{name}"] = distinct
    return run_of(arrays, suite=suite, norm=norm)


def nothing(span):
    return 0


def model(key, effect=nothing, *, twin=nothing, noise=0.005, seed=0):
    rng = np.random.default_rng([seed, crc32(key.encode())])
    norm = "LayerNorm" if key.startswith(("pythia", "phi2")) else "RMSNorm"
    runs, twins = (
        {suite: planted_run(suite, planted, noise, rng, norm) for suite in TYPES}
        for planted in (effect, twin)
    )
    return subject_of(key, twins=twins, **runs)


def in_reasoning(size):
    """A real effect: it lowers or raises α in reasoning, whatever the text."""
    return lambda span: size * span.reasoning


def in_responses(size):
    """A real effect: it raises or lowers α while the model writes, whatever the text."""
    return lambda span: size * span.response


CONFOUNDS = {
    "length": lambda size: lambda span: size * (np.log(span.tokens) - 3) ** 2 / 3,
    "loops": lambda size: lambda span: 4 * size * span.looped,
    "repetition": lambda size: lambda span: -size * 2 * np.log(span.distinct / span.tokens),
}
"""Each takes a size, and moves α the same way in reasoning, and in responses, with no real effect."""
