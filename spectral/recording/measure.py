"""From one transcript to the numbers that are stored for it."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any
from zlib import crc32

import numpy as np
import torch
from torch import Tensor

from spectral.engine.fit import fit_spectrum
from spectral.engine.spans import fit_spans
from spectral.engine.windows import WINDOW, window_alpha
from spectral.errors import SpectralError
from spectral.evidence.checkpoints import CHECKPOINTS, checkpoint_features
from spectral.evidence.spans import Landmarks, paper_spans, spans, unlooped_length
from spectral.models.capture import precision_name
from spectral.models.decoding import Transcript
from spectral.models.prompts import Encoded
from spectral.tasks.grading import grade
from spectral.tasks.task import Task

Numbers = dict[str, Any]


def measure(task: Task, transcript: Transcript, encoded: Encoded, pieces: Sequence[str]) -> Numbers:
    """What every suite stores."""
    correct, parsed, answer_start = _graded(task, pieces, thinking=encoded.thinking)
    prompt, response = transcript.prompt, transcript.response
    marks = Landmarks(
        encoded.question_start, len(prompt), len(response), unlooped_length(response), answer_start
    )
    numbers: Numbers = {
        "id": task.id,
        "kind": task.kind,
        "category": task.category,
        **{name: np.int32(value) for name, value in vars(marks).items()},
        "cut_off": transcript.cut_off,
        "correct": np.int8(correct),
        "parsed": parsed,
        "tokens": np.array([*prompt, *response], np.int32),
        "pieces": np.array(pieces, str),
        "logprobs": np.array(transcript.logprobs, np.float32),
    }
    named = spans(marks)
    try:
        fits = fit_spans(transcript.states, list(named.values()))
    except SpectralError:
        raise overflow(transcript) from None
    if not np.isfinite(numbers["logprobs"]).all():
        raise overflow(transcript)
    for name, fit in zip(named, fits, strict=True):
        numbers |= {f"alpha.{name}": _stored(fit.alpha), f"r2.{name}": _stored(fit.r2)}
        numbers[f"rank.{name}"] = fit.rank.cpu().numpy().astype(np.int32)
        if name in paper_spans(0, 0):
            numbers[f"singular_values.{name}"] = _stored(fit.singular_values)
    early = _track(transcript.states[:, : len(prompt) + max(CHECKPOINTS)])
    return numbers | {"checkpoints": checkpoint_features(early, len(prompt)).astype(np.float32)}


def as_printed(transcript: Transcript, *, wanted: bool) -> Numbers:
    """α by the paper's letter (App. B.2): a float32 SVD, and all min(T, d) values in the fit."""
    numbers = {}
    for name, (start, stop) in paper_spans(len(transcript.prompt), transcript.states.shape[1]).items():
        states = transcript.states[:, start:stop]
        alpha = torch.full((len(states),), torch.nan)
        if wanted and states.shape[1]:
            states = (states.cpu() if states.is_mps else states).float()
            values = torch.linalg.svdvals((states - states.mean(1, keepdim=True)).mT)
            alpha = fit_spectrum(values.double(), cut=0.0).alpha
        numbers[f"as_printed.{name}"] = _stored(alpha)
    return numbers


def trajectories(task: Task, transcript: Transcript) -> Numbers:
    """Window α at every position, and the same after shuffling, in one order for all layers."""
    states, split = transcript.states, len(transcript.prompt)
    rng = np.random.default_rng(crc32(task.id.encode()))
    orders = {
        "track.shuffled": rng.permutation(states.shape[1]),
        "track.shuffled_response": np.r_[:split, split + rng.permutation(len(transcript.response))],
    }
    tracks = {"track": _track(states)} | {name: _track(states[:, order]) for name, order in orders.items()}
    return {name: track.astype(np.float32) for name, track in tracks.items()}


def overflow(transcript: Transcript) -> SpectralError:
    finite = [bool(layer.isfinite().all()) for layer in transcript.states]
    place = f"Layer {finite.index(False)}" if False in finite else "The output layer"
    precision = precision_name(transcript.states.dtype)
    remedy = (
        "Set the precision to float32 or bfloat16" if precision == "float16" else "Check the model's weights"
    )
    return SpectralError(f"{place} gave NaN or infinite values in {precision}. {remedy}.")


def _graded(task: Task, pieces: Sequence[str], *, thinking: bool) -> tuple[int, bool, int]:
    """The label (-1 for none), whether an answer is known to be there, and the tokens before it."""
    opening = "<think>" if thinking and task.response is None else ""
    found = grade(opening + "".join(pieces), task.answers, task.prompt) if task.answers else None
    start = None if found is None or found.start is None else found.start - len(opening)
    before = len(pieces) if start is None else bisect_right(list(accumulate(map(len, pieces))), start)
    if task.correct is not None:
        return int(task.correct), True, before
    return -1 if found is None else int(found.correct), start is not None, before


def _track(states: Tensor) -> np.ndarray:
    """(layers, positions), as the monitor gives it."""
    track = np.full(states.shape[:2], np.nan)
    track[:, WINDOW - 1 :] = window_alpha(states).cpu().numpy()
    return track


def _stored(values: Tensor) -> np.ndarray:
    return values.cpu().numpy().astype(np.float32)
