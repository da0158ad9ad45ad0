"""From one transcript to the numbers that are stored for it."""

from collections.abc import Sequence

import numpy as np

from spectral.evidence.spans import Landmarks, spans, unlooped_length, usual_spans
from spectral.models.decoding import Transcript
from spectral.models.prompts import Encoded
from spectral.recording.recorder import Numbers
from spectral.recording.signals import signals
from spectral.recording.spectra import as_printed, overflow, span_spectra
from spectral.recording.tracks import trajectories
from spectral.tasks.labels import label
from spectral.tasks.task import Suite


def measure(
    suite: Suite, row: int, transcript: Transcript, encoded: Encoded, pieces: Sequence[str]
) -> Numbers:
    """What is stored for the task at this row of the suite."""
    task = suite.tasks[row]
    correct, parsed, answer_start = label(task, pieces, thinking=encoded.thinking)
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
    every = spans(marks)
    numbers |= span_spectra(transcript, {name: every[name] for name in usual_spans(suite.name)})
    if not np.isfinite(numbers["logprobs"]).all():
        raise overflow(transcript)
    numbers |= signals(suite.name, transcript, marks)
    if suite.name == "phase":
        # A full SVD costs more than all the rest, and one task of each type shows what it does.
        first = next(other for other in suite.tasks if other.kind == task.kind)
        numbers |= as_printed(transcript, wanted=task is first)
    if suite.name == "dynamics":
        numbers |= trajectories(task, transcript)
    return numbers
