"""Recording a plan into a run folder: resumable, atomic, and shared between the processes that want it."""

import os
import platform
import sys
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from platformdirs import user_cache_path
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from spectral.digest import digest, file_digest
from spectral.errors import SpectralError
from spectral.evidence.format import MANIFEST, Arrays, Job, Manifest, Run, open_run, part_path, read_manifest
from spectral.files import UNFINISHED, replacing, write_text
from spectral.text import printable

_LIBRARIES = ("spectral-claims", "torch", "transformers", "numpy", "scipy")


@dataclass(frozen=True)
class Plan:
    manifest: Manifest
    work: Callable[[Job, Callable[[float], None]], Arrays]
    """Does one job, and may report the share of it that is done. Loads what it needs on the first call."""


def cache_root() -> Path:
    return Path(os.environ.get("SPECTRAL_HOME") or user_cache_path("spectral-claims")) / "runs"


def record(plan: Plan, out: Path | None = None) -> Run:
    """The plan's run, in `out/<suite>` or the cache. Only jobs that no process has done are done here."""
    wanted = plan.manifest
    cached = cache_root() / wanted.subject / f"{wanted.suite}-{digest(wanted.protocol)}"
    folder = cached if out is None else out / wanted.suite
    try:
        manifest = _begin(folder, wanted)
        if not manifest.complete:
            _do_jobs(folder, manifest, plan)
            _seal(folder, manifest)
    except OSError as error:
        raise SpectralError(f"Cannot record into {folder}: {error}. Finished parts are kept.") from error
    return open_run(folder)


def _lock(folder: Path, name: str) -> FileLock:
    # The system releases these when their holder dies, so a killed run leaves nothing to clear.
    return FileLock(folder / f".{name}.lock")


def _begin(folder: Path, wanted: Manifest) -> Manifest:
    """The folder's manifest. A resumed run keeps the jobs that it began with."""
    if not (folder / MANIFEST).exists():
        folder.mkdir(parents=True, exist_ok=True)
        with _lock(folder, MANIFEST):
            if not (folder / MANIFEST).exists():
                if any(part_path(folder, job).exists() for job in wanted.jobs):
                    raise SpectralError(
                        f"{folder} holds parts of a run but no {MANIFEST}. Use an empty folder."
                    )
                details = wanted.details | _provenance()
                write_text(folder / MANIFEST, wanted.model_copy(update={"details": details}).text())
    found = read_manifest(folder)
    keys = sorted(found.protocol | wanted.protocol)
    if differing := [
        key for key in keys if digest(found.protocol.get(key)) != digest(wanted.protocol.get(key))
    ]:
        raise SpectralError(
            f"{folder} holds a run that differs in {', '.join(differing)}. Use another folder, or delete it."
        )
    return found


def _provenance() -> dict[str, Any]:
    # Runs get shared, so paths are cut to their last part.
    words = (word.partition("=") if word.startswith("--") else ("", "", word) for word in sys.argv)
    command = [
        flag + sign + (Path(rest).name if Path(rest).is_absolute() else rest) for flag, sign, rest in words
    ]
    return {
        "versions": {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES},
        "command": command,
        "recorded": datetime.now(UTC).isoformat(timespec="milliseconds"),
    }


def _do_jobs(folder: Path, manifest: Manifest, plan: Plan) -> None:
    waiting = [job for job in manifest.jobs if not part_path(folder, job).exists()]
    total = sum(job.cost for job in manifest.jobs)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
    left = TimeRemainingColumn(elapsed_when_finished=True)
    with Progress(*columns, left, console=Console(stderr=True), speed_estimate_period=600) as progress:
        title = printable(f"{manifest.subject} {manifest.suite}")
        bar = progress.add_task(title, total=total, completed=total - sum(job.cost for job in waiting))

        def advance(job: Job, share: float) -> None:
            progress.update(bar, completed=total - sum(other.cost for other in waiting) + share * job.cost)

        # First the jobs that nobody holds; then wait for the others, and take over any whose process died.
        for timeout in (0, -1):
            for job in list(waiting):
                try:
                    held = _lock(folder, job.name).acquire(timeout=timeout)
                except Timeout:
                    continue
                with held:
                    if not part_path(folder, job).exists():
                        write_part(part_path(folder, job), plan.work(job, partial(advance, job)))
                advance(job, 1.0)
                waiting.remove(job)


def write_part(path: Path, arrays: Arrays) -> None:
    with replacing(path) as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def sealed(folder: Path, manifest: Manifest) -> Manifest:
    parts = {job.name: file_digest(part_path(folder, job)) for job in manifest.jobs}
    return manifest.model_copy(update={"parts": parts})


def _seal(folder: Path, manifest: Manifest) -> None:
    with _lock(folder, MANIFEST):
        if not read_manifest(folder).complete:
            write_text(folder / MANIFEST, sealed(folder, manifest).text())
    for leftover in [*folder.glob(".*.lock"), *folder.glob(f".*{UNFINISHED}")]:
        leftover.unlink(missing_ok=True)
