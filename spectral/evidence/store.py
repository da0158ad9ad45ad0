"""Recording a plan into a run folder: resumable, atomic, and shared between the processes that want it."""

import os
import platform
import sys
import time
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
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
from spectral.files import UNFINISHED, Unwritable, replacing, write_text
from spectral.text import printable

_LIBRARIES = ("spectral-claims", "torch", "transformers", "numpy", "scipy")
_POLL_SECONDS = 0.1
Report = Callable[[float], None]


@dataclass(frozen=True)
class Plan:
    manifest: Manifest
    work: Callable[[Job, Report], Arrays]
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
    except (OSError, Unwritable) as error:
        cause = error.__cause__ if isinstance(error, Unwritable) else error
        raise SpectralError(
            f"Cannot record into {folder}: {cause}. Finished parts are kept; repeating the command resumes."
        ) from error
    with suppress(OSError):  # A finished run may be read-only.
        for leftover in [*folder.glob(".*.lock"), *folder.glob(f".*{UNFINISHED}")]:
            leftover.unlink(missing_ok=True)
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
    waiting = [job for job in manifest.jobs if not _is_whole(part_path(folder, job))]
    total = sum(job.cost for job in manifest.jobs)
    finished, own, told = total - sum(job.cost for job in waiting), 0, False
    rank = os.environ.get("RANK")  # Set by torchrun, whose ranks share a terminal.
    title = printable(f"{manifest.subject} {manifest.suite}")
    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
    left = TimeRemainingColumn(elapsed_when_finished=True)
    quiet = rank not in (None, "0")
    with Progress(*columns, left, console=console, speed_estimate_period=600, disable=quiet) as progress:
        bar = progress.add_task(title, total=total, completed=int(finished))

        def advance(job: Job, share: float) -> None:
            progress.update(bar, completed=finished + share * job.cost)

        # Jobs that another process holds are tried again, which takes over any whose holder has died.
        while waiting:
            held = []
            for job in waiting:
                try:
                    lock = _lock(folder, job.name).acquire(timeout=0)
                except Timeout:
                    held.append(job)
                    continue
                with lock:
                    if not _is_whole(part_path(folder, job)):
                        write_part(part_path(folder, job), plan.work(job, partial(advance, job)))
                        own += 1
                advance(job, 1.0)
                finished += job.cost
            if waiting := held:
                if not told:
                    console.print(f"{title}: waiting for parts that another process is recording")
                told = True
                time.sleep(_POLL_SECONDS)
    if rank is not None:
        console.print(f"{title}: rank {rank} recorded {own} of {len(manifest.jobs)} parts")


def _is_whole(path: Path) -> bool:
    """An unfinished run has no digests yet, and may have been copied badly; but a zip file has checksums."""
    try:
        with zipfile.ZipFile(path) as part:
            return part.testzip() is None
    except (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error):
        return False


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
