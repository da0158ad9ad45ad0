"""Runs of the phase suite in which α is whatever a test plants, as a function of each span."""

from dataclasses import asdict, dataclass

import numpy as np
from synthetic import run_of, subject_of

from spectral.evidence.spans import Landmarks, spans
from spectral.harness.subjects import joined

CATEGORIES = ["reasoning"] * 13 + ["factual"] * 6 + ["random"] * 2
LENGTHS = {
    "reasoning": Landmarks(2, 40, 200, 200, 200),
    "factual": Landmarks(2, 12, 40, 40, 40),
    "random": Landmarks(2, 20, 100, 100, 100),
}


@dataclass(frozen=True)
class Span:
    """What a planted α may depend on."""

    reasoning: bool
    response: bool
    tokens: int
    first_token: bool
    loops: bool
    depth: np.ndarray
    """Of each layer, from 0 to 1."""


def planted_run(effect=lambda span: 0, *, noise=0.01, lengths=None, layers=8, keep=slice(None), **details):
    """α is 1 + effect, and R² is 0.85 + effect, each with noise that alternates in sign between types.

    The noise has no mean within a category, so it widens the intervals and leaves the estimates.
    It differs in size between spans, layers and runs with another `noise`, so pairing does not remove it.
    """
    lengths = LENGTHS | (lengths or {})
    kinds = np.repeat(np.arange(len(CATEGORIES)), 2)[keep]
    categories = np.array(CATEGORIES)[kinds]
    marks = [lengths[category] for category in categories]
    arrays = {name: [asdict(mark)[name] for mark in marks] for name in asdict(marks[0])}
    arrays |= {"category": categories, "kind": kinds.astype(str)}
    depth = np.linspace(0, 1, layers)
    wobble = noise * np.where(kinds == 0, 0, (-1.0) ** kinds)[:, None] * (1 + depth)
    for name in spans(marks[0]):
        by_category = {c: _planted(effect, c, mark, name, depth) for c, mark in lengths.items()}
        values = np.array([by_category[category] for category in categories])
        values += wobble * (2 if name.startswith("response") else 1)
        arrays |= {f"alpha.{name}": 1 + values, f"r2.{name}": 0.85 + values}
    for name in ("whole", "prompt", "response"):
        arrays[f"as_printed.{name}"] = 2 * arrays[f"alpha.{name}"]
        arrays[f"as_printed.{name}"][1::2] = np.nan
    return run_of(arrays, **{"norm": "LayerNorm"} | details)


def _planted(effect, category, marks, name, depth):
    start, stop = spans(marks)[name]
    if stop - start < 4:
        return np.full(len(depth), np.nan)
    loops = stop > marks.prompt_length + marks.unlooped_length
    span = Span(category == "reasoning", start >= marks.prompt_length, stop - start, start == 0, loops, depth)
    return np.zeros(len(depth)) + effect(span)


def model(key, effect=lambda span: 0, **options):
    run = planted_run(effect, **options)
    return subject_of(key, phase=run, texts=run)


def group(effects, noise=0.01, **options):
    """Models by key, in order. Each has more noise than the one before."""
    return joined(
        model(key, effect, noise=noise * (1 + at), **options)
        for at, (key, effect) in enumerate(effects.items())
    )


def in_reasoning(size):
    """An effect that lowers or raises α in reasoning, at any length."""
    return lambda span: size * span.reasoning


def by_length(size):
    return lambda span: size * np.log(span.tokens)
