"""Turning a local run into one that is small enough, trusted enough and ours enough to commit."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spectral.digest import digest
from spectral.errors import SpectralError
from spectral.evidence.format import MANIFEST, Arrays, Job, Run, open_part, part_path, refresh_command
from spectral.evidence.measurements import (
    SUMMARIES,
    Measurement,
    defaults,
    lacking_for_claims,
    measurement_of,
    versions,
)
from spectral.evidence.sinks import PASSAGES
from spectral.evidence.staleness import require_current
from spectral.evidence.store import Plan, copy_run, record_into, sealed, write_part
from spectral.evidence.transcripts import first_asked, has_prompts, token_counts
from spectral.evidence.twins import twins_of
from spectral.evidence.witness import verify
from spectral.files import write_text
from spectral.models.registry import MODELS
from spectral.tasks.suites import PUBLIC

_OBSOLETE = ("as_printed", "track.shuffled")
"""How the names start of arrays that only format 1 had."""
_ROUNDED = ("alpha", "r2", "paper_alpha", "paper_r2", "track", "windows", "paper_windows", "checkpoints")
_WITH_TWINS = ("phase", "texts", "dynamics", "edits")
_FRACTION = 2.0**12
"""Fits are rounded to a multiple of its inverse, 2.4e-4, which leaves zero bits to compress."""
_OUR_GROUPS = "|reasoning|factual|random|direct|stepwise"
_KEPT_NAMES = {"id": r"[\w./:#-]{1,80}", "kind": _OUR_GROUPS, "category": _OUR_GROUPS}
"""The names that a task file's run keeps: ids that are no sentences, and the groups that claims ask for."""


def ship(run: Run, root: Path, added: Arrays | None = None) -> Path:
    """Writes `root/<subject>/<suite>`: the run and its twins, with less detail, and these arrays `added`.

    A run on a task file or on public texts keeps none of their text, as words or as token ids.
    """
    identity = run.manifest.identity
    spec = MODELS.get(identity.name)
    # A task file has no default size, so its run may be limited in tasks and tokens.
    plain = replace(identity, tasks="", limit=None, max_new_tokens=None) if identity.tasks else identity
    if not (spec and run.path and plain.is_default and run.protocol.model == spec.repo):
        raise SpectralError(
            f"Only a registry model's runs of the default protocol are shipped, not {run.manifest.subject}."
        )
    if identity.tasks and run.manifest.details.get("given_responses", True):
        raise SpectralError(f"{run.path} may hold responses from its task file, which are not ours to ship.")
    added = dict(added or {})
    if identity.tasks and has_prompts(run):  # Otherwise it has been shipped before.
        added |= _in_place_of_text(run)
    if run.manifest.suite == PUBLIC:
        added |= {f"distinct_tokens.{span}": token_counts(run, span).distinct for span in PASSAGES}
    if lacking_for_claims(run):
        command = refresh_command(run.manifest, run.path)
        raise SpectralError(f"{run.path} lacks arrays that claims read. To add them: {command} --missing")
    target = root / run.manifest.subject / run.manifest.suite
    with TemporaryDirectory() as name:
        draft = Path(name, "run")
        _write_reduced(run, draft, added)
        for twin in twins_of(run) if run.manifest.suite in _WITH_TWINS else ():
            assert twin.path is not None
            _write_reduced(twin, draft / twin.path.name, {})
        copy_run(draft, target)
    return target


def ship_results(
    run: Run,
    suite: str,
    arrays: Mapping[str, ArrayLike],
    root: Path,
    details: Mapping[str, Any] | None = None,
) -> Path:
    """Writes `root/<model>/<suite>`: an experiment's numbers, with the protocol and witness of its `run`."""
    name = run.manifest.identity.name
    results = {array: np.asarray(values) for array, values in arrays.items()}
    parts = {
        "witness": {array: run[array] for array in run.arrays if array.startswith("witness.")},
        "results": {array: one.astype("f4") if one.dtype == float else one for array, one in results.items()},
    }
    changes = {"subject": name, "suite": suite, "details": run.manifest.details | dict(details or {})}
    manifest = run.manifest.model_copy(
        update=changes | {"jobs": tuple(Job(name=part) for part in parts), "parts": {}, "measurements": {}}
    )
    with TemporaryDirectory() as draft:
        record_into(Path(draft), Plan(manifest, lambda job, _: parts[job.name]))
        copy_run(Path(draft), root / name / suite)
    return root / name / suite


def _in_place_of_text(run: Run) -> dict[str, np.ndarray]:
    """Digests for the task file's names, and which tasks share a prompt, since those share a fold."""
    arrays = {
        array: np.array(
            [name if re.fullmatch(kept, name, re.ASCII) else digest(name) for name in run[array].tolist()]
        )
        for array, kept in _KEPT_NAMES.items()
    }
    return arrays | {"first_asked": first_asked(run)}


def _write_reduced(run: Run, folder: Path, added: Arrays) -> None:
    assert run.path is not None
    require_current(run)
    verify(run)
    if stale := versions(run.stale_measurements):
        raise SpectralError(f"{run.path} holds stale measurements: {', '.join(stale)}. Refresh it first.")
    usual = defaults(run.manifest.suite, graded=True, task_file=bool(run.manifest.identity.tasks))
    kept = [entry for entry in run.measurements if entry in usual]
    jobs = [job.model_copy(update={"name": job.stem}) for job in run.manifest.jobs]
    for old, new in zip(run.manifest.jobs, jobs, strict=True):
        with open_part(part_path(run.path, old)) as part:
            arrays = _reduced(part, kept)
        if "index" in arrays:
            arrays |= {name: array[arrays["index"]] for name, array in added.items()}
            if run.manifest.identity.tasks:
                in_prompt = np.arange(arrays["tokens"].shape[1]) < arrays["prompt_length"][:, None]
                arrays["tokens"][in_prompt] = -1
            if run.manifest.suite == PUBLIC:
                del arrays["tokens"], arrays["pieces"]
        write_part(part_path(folder, new), arrays)
    manifest = run.manifest.model_copy(update={"jobs": tuple(jobs), "measurements": versions(kept)})
    write_text(folder / MANIFEST, sealed(folder, manifest).text())


def _reduced(part: Mapping[str, np.ndarray], kept: Collection[Measurement]) -> dict[str, np.ndarray]:
    arrays = {}
    for name in part:
        family, entry = name.partition(".")[0], measurement_of(name)
        unwanted = entry and not (entry in kept and (entry.shipped or name in entry.derived))
        if unwanted or name.startswith(_OBSOLETE):
            continue
        if family in _ROUNDED:
            arrays[name] = np.round(part[name] * _FRACTION) / _FRACTION
        elif family in (*SUMMARIES, "logprobs", "entropies"):
            mantissa, exponent = np.frexp(part[name])  # Their sizes differ, so they keep digits, not places.
            arrays[name] = np.ldexp(np.round(mantissa * _FRACTION) / _FRACTION, exponent)
        else:
            arrays[name] = part[name]
    return arrays
