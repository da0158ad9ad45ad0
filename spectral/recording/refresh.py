"""Bringing a run up to date by regrading it and teacher forcing its transcripts. Nothing is generated."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from spectral.digest import digest
from spectral.errors import SpectralError
from spectral.evidence.format import MANIFEST, Arrays, Job, Run, open_part, open_run, part_path, read_manifest
from spectral.evidence.measurements import Measurement, lacking_for_claims, measurement_of, versions
from spectral.evidence.metrics import Numbers
from spectral.evidence.protocol import ModelProtocol, differences
from spectral.evidence.spans import Landmarks
from spectral.evidence.store import Plan, Report, cached_runs, provenance, record, rerecord
from spectral.evidence.transcripts import stored_responses, stored_transcripts
from spectral.evidence.witness import witness
from spectral.models.loading import Model
from spectral.models.prompts import Encoded
from spectral.recording.measure import labels, landmarks, measured, suite_defaults, task_row
from spectral.recording.plan import (
    WITNESS,
    encode_suite,
    how_asked,
    model_plan,
    protocol_of,
    stacked,
    teacher_forcing,
    was_given,
)
from spectral.recording.recorder import Transcripts
from spectral.tasks.task import Suite

_FITTING = {"estimator", "window"}
_REFRESHED = {"prompts", "tokens", "grader", *_FITTING}
"""The fields of a protocol that can change while the transcripts stay the same."""


def record_suite(model: Model, suite: Suite, out: Path | None = None, *, for_claims: bool = False) -> Run:
    """The suite's run: reused if it is current, refreshed if only stale, and otherwise measured.

    With `for_claims`, a task file's run also gets the measurements that only claims read.
    """
    plan = model_plan(model, suite, for_claims=for_claims)
    wanted = plan.manifest
    if out is None:
        earlier = dict(cached_runs(wanted))
    else:
        folder = out / suite.name
        earlier = {folder: read_manifest(folder)} if (folder / MANIFEST).exists() else {}
    if all(found.protocol != wanted.protocol for found in earlier.values()):
        for folder, found in earlier.items():
            if found.complete and set(differences(found.protocol, wanted.protocol)) <= _REFRESHED:
                run = open_run(folder)
                if was_given(run, encode_suite(model, suite, run.protocol.format)):
                    usual = suite_defaults(suite, bool(model.settings.tasks), for_claims=for_claims)
                    return refresh(run, model, suite, usual)
    run = record(plan, out)
    lacking = lacking_for_claims(run) if for_claims else []
    return refresh(run, model, suite, lacking) if lacking or run.stale_measurements else run


def refresh(run: Run, model: Model, suite: Suite, add: Collection[Measurement] = ()) -> Run:
    """The run under today's protocol, in the same folder, with those of `add` that it lacks.

    Only what is stale or missing is computed, and every other array is kept bit for bit. A failure leaves
    the old run, and can be resumed.
    """
    encoded = encode_suite(model, suite, run.protocol.format)
    protocol = protocol_of(model, suite, run.protocol.format, encoded)
    if not was_given(run, encoded):
        raise SpectralError(
            f"The prompts of {run.path} now give other tokens, so its responses are of no use. Measure again."
        )
    if protocol.end_token not in (None, run.protocol.end_token):
        raise SpectralError(
            f"The responses of {run.path} stopped at other tokens than today's. Measure again."
        )
    protocol = protocol.model_copy(update={"end_token": run.protocol.end_token})
    responses = [response for _, response in stored_transcripts(run)]
    # This also restores the names and prompts of a run that was shipped without them.
    rows = list(map(task_row, suite.tasks, encoded, responses))
    if protocol != run.protocol:
        for row, task, item, pieces in zip(rows, suite.tasks, encoded, stored_responses(run), strict=True):
            row |= labels(suite, task, item, pieces)
    today = stacked(rows)
    changed = {name: new for name, new in today.items() if not np.array_equal(new, run.arrays.get(name, ()))}
    answer_starts = changed.get("answer_start", run["answer_start"]).tolist()
    marks = list(map(landmarks, encoded, responses, answer_starts))
    given = [replace(item, response=response) for item, response in zip(encoded, responses, strict=True)]
    return Update(run, protocol, model, given, marks, add, changed).apply(
        **how_asked(model, suite, protocol.format)
    )


@dataclass
class Update:
    """A stored run or twin, and what is to change in it."""

    run: Run
    protocol: ModelProtocol
    model: Model
    transcripts: Sequence[Encoded]
    marks: Sequence[Landmarks]
    add: Collection[Measurement]
    changed: Arrays = field(default_factory=dict)
    """New values of arrays that need no model, such as the labels."""

    def __post_init__(self) -> None:
        run = self.run
        self._refits = bool(_FITTING & set(differences(run.protocol, self.protocol)))
        everything = self._refits or "question_start" in self.changed
        self._stale = run.measurements if everything else run.stale_measurements
        missing = [entry for entry in self.add if not all(name in run for name in entry.arrays)]
        self._of_every_row = self._stale + [entry for entry in missing if entry not in self._stale]
        self._moved = self.changed.get("answer_start", run["answer_start"]) != run["answer_start"]
        self._of_moved_rows = [
            entry for entry in run.measurements if entry.follows_answer and entry not in self._of_every_row
        ]
        logits = any(entry.needs_logits for entry in self._of_every_row)
        self._recorder = teacher_forcing(self.model, run, self.transcripts, self._measure, logits=logits)

    def apply(self, **details: object) -> Run:
        """The updated run, in the same folder, with these details added to its manifest."""
        manifest = self.run.manifest
        if self.protocol == manifest.protocol and not (self._of_every_row or self.changed):
            return self.run
        if any(map(self._entries, range(len(self.marks)))):
            # Now, or the time left would count it as work: the first jobs may be done without the model.
            _ = self.model.network
        held = versions([*self.run.measurements, *self._of_every_row])
        tag = digest([self.protocol.model_dump(), manifest.parts, versions(self._of_every_row)])[:6]
        old = {f"{job.stem}--{tag}": job for job in manifest.jobs}
        changes = {
            "protocol": self.protocol,
            "measurements": held,
            "details": manifest.details | details | {"refreshed": provenance()},
            "jobs": tuple(job.model_copy(update={"name": name}) for name, job in old.items()),
            "parts": {},
        }
        plan = Plan(
            manifest.model_copy(update=changes), lambda job, report: self._part(old[job.name], report)
        )
        assert self.run.path is not None
        return rerecord(self.run.path, manifest, plan)

    def _entries(self, row: int) -> list[Measurement]:
        return self._of_every_row + (self._of_moved_rows if self._moved[row] else [])

    def _measure(self, transcripts: Transcripts) -> dict[int, Numbers]:
        rows: dict[int, Numbers] = {}
        for moved in (False, True):
            if alike := {row: one for row, one in transcripts.items() if self._moved[row] == moved}:
                rows |= measured(self._entries(next(iter(alike))), self.marks, alike)
        return rows

    def _part(self, job: Job, report: Report) -> Arrays:
        assert self.run.path is not None
        with open_part(part_path(self.run.path, job)) as part:
            arrays = {name: part[name] for name in part if self._is_kept(name)}
        if job.stem == WITNESS:
            return arrays | dict(witness(arrays["witness.states"])) if self._refits else arrays
        rows = arrays["index"].tolist()
        read = [row for row in rows if self._entries(row)]
        new = dict(zip(read, self._recorder.record(read, report), strict=True))
        for entry in self._of_every_row + self._of_moved_rows:
            for name in entry.arrays:
                if name in arrays:
                    moved = self._moved & entry.follows_answer
                    kept = zip(rows, arrays[name], strict=True)
                    arrays |= stacked([{name: new[row][name] if moved[row] else old} for row, old in kept])
                elif entry in self._of_every_row:
                    arrays |= stacked([{name: new[row][name]} for row in rows])
        return arrays | {name: values[rows] for name, values in self.changed.items()}

    def _is_kept(self, name: str) -> bool:
        entry = measurement_of(name)
        if entry and name in entry.derived and {"correct", "parsed", "answer_start"} & set(self.changed):
            return False
        return entry not in self._stale
