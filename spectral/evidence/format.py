"""A run on disk: a folder with `manifest.json` and one `.npz` part for each job, with no pickle."""

import json
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from spectral.digest import digest, file_digest
from spectral.errors import DamagedRun, SpectralError, too_new

VERSION = 1
MANIFEST = "manifest.json"
Arrays = Mapping[str, np.ndarray]


class Job(BaseModel, frozen=True):
    """A piece of a run that is done, and lost, as a whole."""

    name: str = Field(pattern=r"^[\w-]+$")
    spec: Any = None
    """JSON that says what to do, such as the indices of a batch's tasks."""
    cost: float = 1.0
    """Relative, for the estimate of the time left."""


class Manifest(BaseModel, frozen=True):
    version: int = VERSION
    kind: Literal["model", "corpus"]
    subject: str
    suite: str
    protocol: dict[str, Any]
    """All that decides the numbers. A run is reused only under an equal protocol."""
    details: dict[str, Any] = {}
    """What else a sceptic asks for: device, library versions, the command."""
    jobs: tuple[Job, ...] = ()
    parts: dict[str, str] = {}
    """The SHA-256 of each job's part, filled in when the last job is done."""

    @property
    def complete(self) -> bool:
        return all(job.name in self.parts for job in self.jobs)

    def text(self) -> str:
        content = self.model_dump(mode="json") | {"checksum": digest(self.model_dump(mode="json"))}
        lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
        return "{\n" + ",\n".join(lines) + "\n}\n"


@dataclass(frozen=True, eq=False)
class Run:
    """A whole run. `run[name]` is that array, joined over the parts."""

    manifest: Manifest
    arrays: Arrays
    path: Path | None = None

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    def __contains__(self, name: str) -> bool:
        return name in self.arrays


def part_path(folder: Path, job: Job) -> Path:
    return folder / f"{job.name}.npz"


def read_manifest(folder: Path) -> Manifest:
    try:
        content = json.loads((folder / MANIFEST).read_bytes())
        version = int(content["version"])
    except (FileNotFoundError, NotADirectoryError):
        raise SpectralError(f"{folder} is not a run: it has no {MANIFEST}.") from None
    except OSError as error:
        raise _unreadable(folder / MANIFEST, error) from None
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        raise _damaged(folder, f"{MANIFEST} is truncated or is not a run's manifest") from None
    if version > VERSION:
        raise DamagedRun(too_new(f"The run {folder}", version, VERSION))
    if content.pop("checksum", None) != digest(content):
        raise _damaged(folder, f"{MANIFEST} was altered after it was written")
    try:
        return Manifest.model_validate(content)
    except ValidationError as error:
        raise _damaged(folder, f"{MANIFEST} has a bad field, {error.errors()[0]['loc'][0]}") from None


def open_run(folder: Path) -> Run:
    """The run in `folder`, once it is known to be whole and unaltered."""
    manifest = read_manifest(folder)
    paths = [part_path(folder, job) for job in manifest.jobs]
    if not manifest.complete:
        done = sum(path.exists() for path in paths)
        raise DamagedRun(
            f"The run {folder} is unfinished: {done} of {len(paths)} parts are recorded. "
            "Repeat the command that started it, and it resumes."
        )
    for path in paths:
        try:
            found = file_digest(path)
        except FileNotFoundError:
            raise _damaged(folder, f"{path.name} is missing") from None
        except OSError as error:
            raise _unreadable(path, error) from None
        if found != manifest.parts[path.stem]:
            fault = "was altered after it was written" if zipfile.is_zipfile(path) else "is truncated"
            raise _damaged(folder, f"{path.name} {fault}")
    return Run(manifest, _Parts(paths), folder)


def run_folders(folder: Path) -> list[Path]:
    """`folder` if it is a run, and otherwise the runs directly inside it."""
    inside = sorted(path.parent for path in folder.glob(f"*/{MANIFEST}"))
    return inside if inside and not (folder / MANIFEST).exists() else [folder]


def _damaged(folder: Path, fault: str) -> DamagedRun:
    return DamagedRun(f"The run {folder} is damaged: {fault}. Restore it, or delete it and measure again.")


def _unreadable(path: Path, error: OSError) -> SpectralError:
    return SpectralError(f"Cannot read {path}: {error.strerror}.")


def join(pieces: Sequence[np.ndarray]) -> np.ndarray:
    """Arrays end to end along the first axis. Other axes are padded: with NaN, -1, False or ""."""
    dtype = np.result_type(*pieces)
    shape = np.max([piece.shape[1:] for piece in pieces], axis=0).astype(int)
    filler = {"f": np.nan, "i": -1}.get(dtype.kind, dtype.type())
    joined = np.full((sum(map(len, pieces)), *shape), filler, dtype)
    start = 0
    for piece in pieces:
        joined[(slice(start, start + len(piece)), *map(slice, piece.shape[1:]))] = piece
        start += len(piece)
    return joined


class _Parts(Mapping[str, np.ndarray]):
    """Reads an array when it is first asked for. Rows follow `index` where parts have one, else the jobs."""

    def __init__(self, paths: list[Path]) -> None:
        self._paths = paths
        self._read: dict[str, np.ndarray] = {}

    @cached_property
    def _holders(self) -> dict[str, list[Path]]:
        holders: dict[str, list[Path]] = {}
        for path in self._paths:
            with np.load(path) as part:
                for name in part.files:
                    holders.setdefault(name, []).append(path)
        return holders

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._read:
            pieces, indices = [], []
            for path in self._holders[name]:
                with np.load(path) as part:
                    pieces.append(np.atleast_1d(part[name]))
                    if "index" in part:
                        indices.append(part["index"])
            array = join(pieces)[np.argsort(np.concatenate(indices)) if indices else slice(None)]
            array.flags.writeable = False
            self._read[name] = array
        return self._read[name]

    def __contains__(self, name: object) -> bool:
        return name in self._holders

    def __iter__(self) -> Iterator[str]:
        return iter(self._holders)

    def __len__(self) -> int:
        return len(self._holders)
