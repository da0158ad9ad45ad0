"""The plan that records one suite on one model, a batch at a time."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from rich.console import Console

from spectral.engine.fit import ESTIMATOR
from spectral.engine.windows import WINDOW
from spectral.errors import SpectralError
from spectral.evidence.format import Arrays, Job, Manifest, join
from spectral.evidence.store import Plan, Report
from spectral.evidence.witness import witness
from spectral.models import decoding, prompts
from spectral.models.fingerprint import fingerprint
from spectral.models.loading import Model, release_memory
from spectral.models.memory import is_out_of_memory
from spectral.recording import measure
from spectral.tasks.task import Suite

_WITNESS_TEXT = (
    "The lighthouse keeper counted 27 ships on Monday, 14 more on Tuesday, and none at all on Sunday."
)
_WITNESS_TOKENS = 12


def model_plan(model: Model, suite: Suite) -> Plan:
    # Every model reads the fixed texts in one format, or a pair's difference would be its templates'.
    style = "plain" if suite.name == "texts" else model.format
    encoded = [prompts.encode(model.tokenizer, style, task.prompt, task.response) for task in suite.tasks]
    limits = _limits(model, suite, encoded)
    lengths = [item.length + limit for item, limit in zip(encoded, limits, strict=True)]
    batches = _batches(lengths, model.batch_rows)
    jobs = [Job(name="witness", cost=_WITNESS_TOKENS)]
    jobs += [
        Job(name=f"batch-{at:04}", spec=rows, cost=sum(lengths[row] for row in rows))
        for at, rows in enumerate(batches)
    ]
    protocol = {
        "model": model.source.label,
        "weights": model.source.weights,
        "precision": model.precision,
        "format": style,
        "tasks": suite.digest,
        "max_new_tokens": suite.max_new_tokens,
        "estimator": ESTIMATOR,
        "window": WINDOW,
    }
    manifest = Manifest(
        kind="model",
        subject=model.settings.subject(model.source),
        suite=suite.name,
        protocol=protocol,
        details=model.facts | {"batch_size": max(map(len, batches)), "on_hub": not model.source.is_folder},
        jobs=tuple(jobs),
    )
    return Plan(manifest, _Recorder(model, suite, encoded, limits, model.settings.batch_size).work)


def _limits(model: Model, suite: Suite, encoded: Sequence[prompts.Encoded]) -> list[int]:
    """The most tokens to generate for each task. No text is ever cut to fit."""
    limits = []
    for task, item in zip(suite.tasks, encoded, strict=True):
        room = model.context - item.length
        if room < (item.response is None):
            raise SpectralError(
                f"{task.origin or 'Task ' + task.id}: its {item.length:,} tokens do not fit the context of "
                f"{model.source.label}, which is {model.context:,}. Shorten it or leave it out."
            )
        limits.append(min(room, suite.max_new_tokens) if item.response is None else 0)
    if short := sum(0 < limit < suite.max_new_tokens for limit in limits):
        Console(stderr=True).print(
            f"{short} of the {suite.name} responses may reach the context of {model.context:,} tokens before "
            f"{suite.max_new_tokens} are generated. Those that do are stored as cut off."
        )
    return limits


def _batches(lengths: Sequence[int], rows_for: Callable[[int], int]) -> list[list[int]]:
    """Tasks of like length together, longest first so that a lack of memory shows at once."""
    waiting = sorted(range(len(lengths)), key=lambda row: -lengths[row])
    batches, start = [], 0
    while left := len(waiting) - start:
        size = math.ceil(left / math.ceil(left / rows_for(lengths[waiting[start]])))
        batches.append(waiting[start : start + size])
        start += size
    return batches


@dataclass
class _Recorder:
    model: Model
    suite: Suite
    encoded: Sequence[prompts.Encoded]
    limits: Sequence[int]
    most_rows: int | None
    """A resumed run keeps its first batches, and splits them to this. Lowered when memory runs out."""

    def work(self, job: Job, report: Report) -> Arrays:
        if job.name == "witness":
            return self._witness()
        rows: list[int] = job.spec
        done: list[measure.Numbers] = []

        def advance(count: int, share: float) -> None:
            report((len(done) + count * share) / len(rows))

        while left := rows[len(done) :]:
            batch = left[: self.most_rows]
            try:
                done += self._batch(batch, partial(advance, len(batch)))
                continue
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            if len(batch) == 1:
                raise SpectralError(
                    f"{self.model.device} ran out of memory on one task, {self.suite.tasks[batch[0]].id}. "
                    "Free some memory and repeat the command: finished batches are kept."
                )
            self.most_rows = math.ceil(len(batch) / 2)
            release_memory()  # Only now, since the error's traceback held the failed batch's tensors.
        return {name: join([np.asarray(numbers[name])[None] for numbers in done]) for name in done[0]}

    def _batch(self, rows: list[int], report: Report) -> list[measure.Numbers]:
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

    def _measured(
        self, rows: Iterable[int], transcripts: Iterable[decoding.Transcript]
    ) -> list[measure.Numbers]:
        measured = []
        for row, transcript in zip(rows, transcripts, strict=True):
            task = self.suite.tasks[row]
            pieces = list(prompts.pieces(self.model.tokenizer, transcript.prompt, transcript.response))
            numbers = {"index": row} | measure.measure(task, transcript, self.encoded[row], pieces)
            if self.suite.name == "phase":
                # A full SVD costs more than all the rest, and one task of each type shows what it does.
                first = next(other for other in self.suite.tasks if other.kind == task.kind)
                numbers |= measure.as_printed(transcript, wanted=task is first)
            if self.suite.name == "dynamics":
                numbers |= measure.trajectories(task, transcript)
            measured.append(numbers)
        return measured

    def _witness(self) -> Arrays:
        tokens = prompts.encode(self.model.tokenizer, "raw", _WITNESS_TEXT).prompt[:_WITNESS_TOKENS]
        (transcript,) = decoding.read(self.model.network, [(tokens, [])])
        if not transcript.states.isfinite().all():
            raise measure.overflow(transcript)
        states = transcript.states[[len(transcript.states) // 2, -1]].float().cpu().numpy()
        return {**witness(states), "fingerprint": np.array([fingerprint(self.model.network)])}
