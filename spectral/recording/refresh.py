"""Bringing a run up to date by regrading it and reading its stored transcripts. Nothing is generated."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from spectral.digest import digest
from spectral.errors import SpectralError
from spectral.evidence.arrays import follows_the_answer
from spectral.evidence.format import (
    MANIFEST,
    Arrays,
    Job,
    Run,
    join,
    open_part,
    open_run,
    part_path,
    read_manifest,
)
from spectral.evidence.protocol import ModelProtocol, differences
from spectral.evidence.provenance import provenance
from spectral.evidence.store import Plan, Report, cached_runs, record, rerecord
from spectral.evidence.summaries import stored_spans
from spectral.evidence.witness import witness
from spectral.models.loading import Model
from spectral.models.prompts import Encoded
from spectral.recording.measure import Measurement
from spectral.recording.plan import WITNESS, encode_suite, model_plan, protocol_of, stacked
from spectral.recording.recorder import Recorder
from spectral.recording.tokens import stored_transcripts, was_given
from spectral.tasks.task import Suite

_FITTING = {"spans", "estimator", "window"}
_REFRESHED = {"prompts", "tokens", "grader", *_FITTING}
"""The fields of a protocol that can change while the transcripts stay the same."""
_OF_THE_GENERATION = ("cut_off", "batch_size", "index")
"""Arrays that reading a transcript cannot tell."""


def record_suite(model: Model, suite: Suite, out: Path | None = None) -> Run:
    """The suite's run: reused if it is current, refreshed if only stale, and otherwise measured."""
    plan = model_plan(model, suite)
    wanted = plan.manifest
    if out is None:
        earlier = list(cached_runs(wanted))
    else:
        earlier = (
            [(out / suite.name, read_manifest(out / suite.name))]
            if (out / suite.name / MANIFEST).exists()
            else []
        )
    if all(found.protocol != wanted.protocol for _, found in earlier):
        for folder, found in earlier:
            if found.complete and set(differences(found.protocol, wanted.protocol)) <= _REFRESHED:
                run = open_run(folder)
                if was_given(run, encode_suite(model, suite, run.protocol.format)):
                    return refresh(run, model, suite, add=())
    return record(plan, out)


def refresh(run: Run, model: Model, suite: Suite, add: Collection[str] | None = None) -> Run:
    """The run under today's protocol, in the same folder. A failure leaves the old one, and can be resumed.

    Only the transcripts whose numbers can have changed are read. With spans to `add`, even none, all of them
    are read, and the run gains every array of today's that it lacks.
    """
    encoded = encode_suite(model, suite, run.protocol.format)
    protocol = protocol_of(model, suite, run.protocol.format, encoded)
    if not was_given(run, encoded):
        raise SpectralError(
            f"The prompts of {run.path} now give other tokens, so its responses are of no use. Measure again."
        )
    if protocol == run.protocol and add is None:
        return run
    work = _Refresh(run, model, suite, encoded, protocol, add)
    tag = digest([protocol.model_dump(), run.manifest.parts, None if add is None else sorted(add)])[:6]
    old = {f"{job.stem}--{tag}": job for job in run.manifest.jobs}
    changes = {
        "protocol": protocol,
        "details": run.manifest.details | {"refreshed": provenance()},
        "jobs": tuple(job.model_copy(update={"name": name}) for name, job in old.items()),
        "parts": {},
    }
    return rerecord(
        run,
        Plan(run.manifest.model_copy(update=changes), lambda job, report: work.part(old[job.name], report)),
    )


class _Refresh:
    def __init__(
        self,
        run: Run,
        model: Model,
        suite: Suite,
        encoded: Sequence[Encoded],
        protocol: ModelProtocol,
        add: Collection[str] | None,
    ) -> None:
        self._run = run
        self._refits = bool(_FITTING & set(differences(run.protocol, protocol)))
        self._reads_all = self._refits or add is not None
        given = [
            replace(item, response=said)
            for item, (_, said) in zip(encoded, stored_transcripts(run), strict=True)
        ]
        # Spans beyond the usual ones are fitted again only if they can have changed.
        spans = [name for name in stored_spans(run) if self._refits or follows_the_answer(name)]
        own_tasks = bool(run.manifest.identity.tasks)
        self._measurement = Measurement(suite, given, model.tokenizer, own_tasks, {*spans, *(add or ())})
        self._scores = self._measurement.wants_signals and "entropies" not in run
        limits = [0] * len(given)
        self._recorder = Recorder(model, suite.tasks, given, limits, self._measurement.numbers, self._scores)
        self._unchanged = _OF_THE_GENERATION + (() if self._scores else ("logprobs", "entropies"))

    def part(self, job: Job, report: Report) -> Arrays:
        """The new arrays of an old job."""
        assert self._run.path is not None
        with open_part(part_path(self._run.path, job)) as stored:
            old = dict(stored)
        if job.stem == WITNESS:
            return old | dict(witness(old["witness.states"])) if self._refits else old
        # A shipped probe's scores hold only for the labels and the tokens that they were fitted on.
        old.pop("probe_scores", None)
        return self._read_again(old, report) if self._reads_all else self._regraded(old, report)

    def _read(self, rows: list[int], report: Report) -> dict[str, np.ndarray]:
        return stacked(self._recorder.record(rows, report))

    def _read_again(self, old: dict[str, np.ndarray], report: Report) -> Arrays:
        new = self._read(old["index"].tolist(), report)
        return (
            ({} if self._refits else old) | new | {name: old[name] for name in self._unchanged if name in old}
        )

    def _regraded(self, old: dict[str, np.ndarray], report: Report) -> Arrays:
        said = zip(old["index"].tolist(), old["pieces"], old["response_length"], strict=True)
        labels = stacked(
            [self._measurement.labels(row, pieces[:length].tolist()) for row, pieces, length in said]
        )
        moved = np.flatnonzero(labels["answer_start"] != old["answer_start"])
        # Format version 1 lacks it, and the grader's witnesses are graded as the labels were.
        thinking = [self._measurement.encoded[row].thinking for row in old["index"]]
        arrays = old | labels | {"thinking": np.array(thinking)}
        following = [name for name in old if follows_the_answer(name)]
        if len(moved) and following:
            new = self._read(old["index"][moved].tolist(), report)
            places = np.arange(len(old["index"]))
            places[moved] = len(places) + np.arange(len(moved))
            arrays |= {name: join([old[name], new[name]])[places] for name in following}
        return arrays
