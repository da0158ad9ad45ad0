"""What a run tells of its transcripts, with or without their token ids: landmarks, prompts and counts."""

from collections.abc import Iterable
from dataclasses import fields
from typing import NamedTuple

import numpy as np

from spectral.evidence.format import Run
from spectral.evidence.spans import Landmarks, spans


class Counts(NamedTuple):
    """For each task, how many tokens a span has, and how many different ones."""

    tokens: np.ndarray
    distinct: np.ndarray


def stored_landmarks(run: Run) -> list[Landmarks]:
    """Those of each task of a model's run."""
    columns = (run[field.name].tolist() for field in fields(Landmarks))
    return [Landmarks(*task) for task in zip(*columns, strict=True)]


def first_asked(run: Run) -> np.ndarray:
    """For each task, the first row that has the same prompt. A run shipped without them stores this."""
    if "first_asked" in run:
        return run["first_asked"]
    if not has_prompts(run):
        return np.arange(len(run["prompt_length"]))
    rows: dict[bytes, int] = {}
    prompts = (
        ids[:length].tobytes() for ids, length in zip(run["tokens"], run["prompt_length"], strict=True)
    )
    return np.array([rows.setdefault(prompt, row) for row, prompt in enumerate(prompts)], np.int32)


def has_prompts(run: Run) -> bool:
    """False for a twin, and for a run that was shipped without them."""
    return "tokens" in run and bool((run["tokens"][:, 0] >= 0).all())


def token_counts(run: Run, names: Iterable[str]) -> dict[str, Counts]:
    """The counts of each named span. A run that does not store its distinct tokens has its token ids."""
    by_task = [spans(marks) for marks in stored_landmarks(run)]
    counts = {}
    for name in names:
        bounds = [task[name] for task in by_task]
        if f"distinct_tokens.{name}" in run or "tokens" not in run:
            distinct = run[f"distinct_tokens.{name}"]
        else:
            pairs = zip(run["tokens"], bounds, strict=True)
            distinct = np.array([len(set(ids[start:stop].tolist())) for ids, (start, stop) in pairs])
        counts[name] = Counts(np.array([stop - start for start, stop in bounds]), distinct)
    return counts
