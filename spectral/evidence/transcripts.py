"""What a run tells of its transcripts, with or without their token ids: landmarks, prompts and counts."""

from collections.abc import Iterator
from dataclasses import fields
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from spectral.digest import digest
from spectral.evidence.format import Arrays, Run
from spectral.evidence.sinks import SINK_FREE_SPANS, sink_free_spans
from spectral.evidence.spans import Landmarks, spans


class Counts(NamedTuple):
    """The length and repetition of a span, for each task. In a span of several blocks, each is their mean."""

    tokens: np.ndarray
    distinct: np.ndarray
    """How many different tokens."""
    pair_share: np.ndarray
    """The share of its pairs of adjacent tokens that are different. Only stored token ids count."""

    def variety(self) -> tuple[np.ndarray, np.ndarray]:
        """The logs of the shares of distinct tokens and of distinct pairs; 0 where nothing is repeated."""
        return np.log(np.maximum(self.distinct, 1) / np.maximum(self.tokens, 1)), np.log(self.pair_share)


def stored_landmarks(run: Run | Arrays) -> list[Landmarks]:
    """Those of each task of a model's run."""
    columns = (run[field.name].tolist() for field in fields(Landmarks))
    return [Landmarks(*task) for task in zip(*columns, strict=True)]


def stored_transcripts(run: Run) -> list[tuple[list[int], list[int]]]:
    """Each task's prompt and response. A shipped run on other people's tasks has -1 for their prompts."""
    lengths = zip(run["tokens"], run["prompt_length"], run["response_length"], strict=True)
    return [(ids[:split].tolist(), ids[split : split + more].tolist()) for ids, split, more in lengths]


def transcripts_digest(run: Run) -> str:
    """Of the token ids of every prompt and response."""
    return digest(stored_transcripts(run))


def stored_responses(run: Run) -> Iterator[list[str]]:
    """The text of each token of each response."""
    pairs = zip(run["pieces"], run["response_length"], strict=True)
    return (pieces[:length].tolist() for pieces, length in pairs)


def grades(run: Run) -> np.ndarray:
    """`correct`, with -1 where formats 1 and 2 graded the fixed texts, or prompts that were only read."""
    unanswered = (run.protocol.max_new_tokens == 0) & (run["response_length"] == 0) & ~run["parsed"]
    return np.where(unanswered | (run.manifest.suite == "texts"), -1, run["correct"])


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


def token_counts(run: Run | Arrays, name: str) -> Counts:
    """The counts of a span."""
    counts = []
    for row, marks in enumerate(stored_landmarks(run)):
        length = marks.prompt_length + marks.response_length
        ids = run["tokens"][row, :length] if "tokens" in run else np.full(length, -1)
        if name in SINK_FREE_SPANS:
            blocks = ids[sink_free_spans(ids, run["sinks"][row], marks)[name]].tolist()
        else:
            blocks = [ids[slice(*spans(marks)[name])].tolist()]
        counts.append(np.mean([(len(one), len(set(one)), _pair_share(one)) for one in blocks or [[]]], 0))
    tokens, distinct, pair_share = np.transpose(counts)
    # A run that was shipped without its prompts knows their distinct tokens, but not their pairs.
    stored = f"distinct_tokens.{name}"
    return Counts(
        tokens.astype(int),
        run[stored] if stored in run else distinct,  # noqa: SIM401 (a run has no `get`)
        pair_share,
    )


def _pair_share(ids: list[int]) -> float:
    pairs = [pair for pair in pairwise(ids) if min(pair) >= 0]
    return len(set(pairs)) / len(pairs) if pairs else 1.0
