"""Getting tasks through a model: which go together, and what to do when memory runs out."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from spectral.errors import SpectralError
from spectral.evidence.store import Report
from spectral.models import decoding, prompts
from spectral.models.loading import Model, release_memory
from spectral.models.memory import is_out_of_memory
from spectral.tasks.task import Task

Numbers = dict[str, Any]
"""One task's row of each stored array."""


@dataclass
class Recorder:
    """Reads the tasks whose response is given, and generates the others, up to their `limits`."""

    model: Model
    tasks: Sequence[Task]
    encoded: Sequence[prompts.Encoded]
    limits: Sequence[int]
    measure: Callable[[int, decoding.Transcript], Numbers]
    """Takes a task's position and its transcript, whose states last only until this returns."""

    def __post_init__(self) -> None:
        self.lengths = [item.length + limit for item, limit in zip(self.encoded, self.limits, strict=True)]
        # A resumed run keeps its first batches, and splits them to this. Lowered when memory runs out.
        self._most_rows = self.model.settings.batch_size

    def shares(self) -> list[list[int]]:
        """The tasks of each job: of like length, longest first so that a lack of memory shows at once."""
        waiting = sorted(range(len(self.lengths)), key=lambda row: -self.lengths[row])
        batches, start = [], 0
        while left := len(waiting) - start:
            size = math.ceil(left / math.ceil(left / self.model.batch_rows(self.lengths[waiting[start]])))
            batches.append(waiting[start : start + size])
            start += size
        return batches

    def record(self, rows: Sequence[int], report: Report) -> list[Numbers]:
        """What `measure` gives for each of these tasks, with its `index` and `batch_size`, in any order."""
        done: list[Numbers] = []

        def advance(count: int, share: float) -> None:
            report((len(done) + count * share) / len(rows))

        while left := rows[len(done) :]:
            batch = left[: self._most_rows]
            try:
                done += self._batch(batch, partial(advance, len(batch)))
                continue
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            if len(batch) == 1:
                raise SpectralError(
                    f"{self.model.device} ran out of memory on one task, {self.tasks[batch[0]].id}. "
                    "Free some memory and repeat the command: finished batches are kept."
                )
            self._most_rows = math.ceil(len(batch) / 2)
            release_memory()  # Only now, since the error's traceback held the failed batch's tensors.
        return done

    def _batch(self, rows: Sequence[int], report: Report) -> list[Numbers]:
        network = self.model.network
        given = {row: response for row in rows if (response := self.encoded[row].response) is not None}
        asked = [row for row in rows if row not in given]
        measured = self._measured(
            given, decoding.read(network, [(self.encoded[row].prompt, given[row]) for row in given])
        )
        if asked:
            questions, limits = (
                [self.encoded[row].prompt for row in asked],
                [self.limits[row] for row in asked],
            )
            ends = prompts.end_tokens(network, self.model.tokenizer)
            measured += self._measured(
                asked,
                decoding.generate(
                    network,
                    questions,
                    limits,
                    ends,
                    lambda said: report(0.9 * max(map(len, said)) / max(limits)),
                ),
            )
        return [numbers | {"batch_size": np.int32(len(rows))} for numbers in measured]

    def _measured(self, rows: Iterable[int], transcripts: Iterable[decoding.Transcript]) -> list[Numbers]:
        pairs = zip(rows, transcripts, strict=True)
        return [{"index": row} | self.measure(row, transcript) for row, transcript in pairs]
