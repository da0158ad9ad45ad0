"""From one transcript to the numbers that are stored for it."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from spectral.evidence.spans import Landmarks, spans, unlooped_length, usual_spans
from spectral.models import prompts
from spectral.models.decoding import Transcript
from spectral.recording.recorder import Numbers
from spectral.recording.signals import answer_signals, signals
from spectral.recording.spectra import as_printed, overflow, span_spectra
from spectral.recording.tracks import trajectories
from spectral.tasks.labels import label
from spectral.tasks.task import Suite


@dataclass(frozen=True)
class Measurement:
    """What is stored of a suite's transcripts."""

    suite: Suite
    encoded: Sequence[prompts.Encoded]
    tokenizer: Any
    more_spans: Collection[str] = ()
    """Beyond the suite's usual ones."""

    @cached_property
    def _wants_signals(self) -> bool:
        graded = any(task.answers or task.correct is not None for task in self.suite.tasks)
        return graded and self.suite.name in ("problems", "ood")

    def labels(self, row: int, pieces: Sequence[str]) -> Numbers:
        """All that the grader decides. It needs no model."""
        thinking = self.encoded[row].thinking
        correct, parsed, answer_start = label(self.suite.tasks[row], pieces, thinking=thinking)
        return {"correct": np.int8(correct), "parsed": parsed, "answer_start": np.int32(answer_start)}

    def numbers(self, row: int, transcript: Transcript) -> Numbers:
        """This task's row of each array."""
        task, item = self.suite.tasks[row], self.encoded[row]
        prompt, response = transcript.prompt, transcript.response
        pieces = list(prompts.pieces(self.tokenizer, prompt, response))
        labels = self.labels(row, pieces)
        marks = Landmarks(
            item.question_start,
            len(prompt),
            len(response),
            unlooped_length(response),
            int(labels["answer_start"]),
        )
        numbers = labels | spectra_of(transcript, marks, {*usual_spans(self.suite.name), *self.more_spans})
        numbers |= {
            "id": task.id,
            "kind": task.kind,
            "category": task.category,
            "thinking": item.thinking,
            "cut_off": transcript.cut_off,
            "tokens": np.array([*prompt, *response], np.int32),
            "pieces": np.array(pieces, str),
            "logprobs": np.array(transcript.logprobs, np.float32),
        }
        if not np.isfinite(numbers["logprobs"]).all():
            raise overflow(transcript)
        numbers |= signals(self.suite.name, transcript, marks)
        if self._wants_signals:
            numbers |= answer_signals(transcript, marks)
        if self.suite.name == "phase":
            # A full SVD costs more than all the rest, and one task of each type shows what it does.
            first = next(other for other in self.suite.tasks if other.kind == task.kind)
            numbers |= as_printed(transcript, wanted=task is first)
        if self.suite.name == "dynamics":
            numbers |= trajectories(task, transcript)
        return numbers


def spectra_of(transcript: Transcript, marks: Landmarks, names: Collection[str]) -> Numbers:
    """The landmarks, and the spectra of the spans that are named."""
    chosen = {name: span for name, span in spans(marks).items() if name in names}
    return {name: np.int32(value) for name, value in asdict(marks).items()} | span_spectra(transcript, chosen)
