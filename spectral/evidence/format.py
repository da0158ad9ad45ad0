"""A run on disk: a folder with `manifest.json` and one `.npz` part for each job, with no pickle."""

import json
import shlex
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.lib.npyio import NpzFile
from pydantic import BaseModel, Field, ValidationInfo, field_validator

from spectral.digest import digest, file_digest
from spectral.errors import DamagedRun, SpectralError
from spectral.evidence.arrays import MissingArray, UnknownArray
from spectral.evidence.identity import Identity
from spectral.evidence.measurements import Measurement, lacking_for_claims, measurement_of
from spectral.evidence.protocol import FIRST_VERSIONS, PROTOCOLS, ModelProtocol, Protocol
from spectral.stored import Content, NotStored, StoredFormat, require_checksum
from spectral.tasks.suites import SCRIPTED

MANIFEST = "manifest.json"
Arrays = Mapping[str, np.ndarray]
_REMEDY = "Restore it, or delete the run and measure again."
_FORMAT = StoredFormat("run's manifest", 3, _REMEDY, DamagedRun)


class Job(BaseModel, frozen=True):
    """A piece of a run that is done, and lost, as a whole."""

    name: str = Field(pattern=r"^[\w-]+$")
    spec: Any = None
    """JSON that says what to do, such as the indices of a batch's tasks."""
    cost: float = 1.0
    """Relative, for the estimate of the time left."""

    @property
    def stem(self) -> str:
        """Its name, without the tag that a refresh adds."""
        return self.name.partition("--")[0]


class Manifest(BaseModel, frozen=True):
    """What a run is of, how it was made, and what its parts are."""

    version: int = _FORMAT.version
    kind: Literal["model", "corpus"]
    subject: str
    suite: str
    protocol: Protocol
    """All that decides the numbers. A run is reused only under an equal protocol."""
    measurements: dict[str, int] = {}
    """The version of each measurement that it holds. One that is not listed has version 1."""
    details: dict[str, Any] = {}
    """What else a sceptic asks for: device, library versions, the command."""
    jobs: tuple[Job, ...] = ()
    parts: dict[str, str] = {}
    """The SHA-256 of each job's part, filled in when the last job is done."""

    @field_validator("protocol", mode="before")
    @classmethod
    def _of_its_kind(cls, protocol: Any, known: ValidationInfo) -> Protocol:
        return PROTOCOLS[known.data["kind"]].model_validate(protocol)

    @property
    def identity(self) -> Identity:
        """The subject, as a record."""
        return Identity.parse(self.subject)

    @property
    def complete(self) -> bool:
        """Whether every job's part is recorded."""
        return all(job.name in self.parts for job in self.jobs)

    @property
    def of_first_format(self) -> bool:
        """Whether it is a model's run that format version 1 wrote, and that was never refreshed."""
        return isinstance(self.protocol, ModelProtocol) and self.protocol.tokens is None

    def text(self) -> str:
        """The file's content, with a line for each field."""
        content = self.model_dump(mode="json") | {"checksum": digest(self.model_dump(mode="json"))}
        lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
        return "{\n" + ",\n".join(lines) + "\n}\n"


@dataclass(frozen=True, eq=False)
class Run:
    """A whole run. `run[name]` is that array, joined over the parts."""

    manifest: Manifest
    arrays: Arrays
    path: Path | None = None
    strict: bool = False
    """Whether a stale array is refused, as it is wherever a conclusion is drawn."""

    def __getitem__(self, name: str) -> np.ndarray:
        entry = measurement_of(name) if self.manifest.kind == "model" else None
        if name in self.arrays and not (self.strict and entry and self._is_stale(entry)):
            return self.arrays[name]
        if entry is None:
            raise UnknownArray(name, self.arrays)
        manifest, held = self.manifest, name in self.arrays
        by_default = entry.shipped and (manifest.suite in entry.suites or entry in lacking_for_claims(self))
        option = "" if held else " --missing" if by_default else " --all"
        remedy = f"To compute it, with no generating: {refresh_command(manifest, self.path)}{option}"
        if manifest.suite in SCRIPTED:
            remedy = "It holds only what its script in examples/ records."
        elif manifest.identity.twin is not None:
            remedy = "A twin stores only the spectra of its suite's default spans."
            if held or (by_default and entry.twins):
                remedy = f"To compute it: {twin_command(manifest, self.path and self.path.parent)}"
        fault = f"a stale {name}" if held else f"no {name}"
        raise MissingArray(f"The {manifest.suite} run of {manifest.subject} has {fault}. {remedy}")

    def __contains__(self, name: str) -> bool:
        return name in self.arrays

    def strictly(self) -> "Run":
        """The same run, refusing its stale arrays."""
        return replace(self, strict=True)

    @property
    def measurements(self) -> list[Measurement]:
        """Those of which it holds any array."""
        entries = map(measurement_of, self.arrays if self.manifest.kind == "model" else ())
        return list({entry.name: entry for entry in entries if entry}.values())

    @property
    def stale_measurements(self) -> list[Measurement]:
        """Those that it holds in another version than today's."""
        return list(filter(self._is_stale, self.measurements))

    def _is_stale(self, entry: Measurement) -> bool:
        return self.manifest.measurements.get(entry.name, 1) != entry.version

    @property
    def protocol(self) -> ModelProtocol:
        """The protocol of a model's run. A corpus's run is refused."""
        if not isinstance(self.manifest.protocol, ModelProtocol):
            raise SpectralError(f"{self.path} is a corpus's run, and this needs a model's.")
        return self.manifest.protocol


def refresh_command(manifest: Manifest, folder: Path | None) -> str:
    """The command that refreshes a run, with a place for what the run does not hold."""
    tasks = " --tasks FILE" if manifest.identity.tasks else ""
    return f"spectral refresh {_arguments(manifest, folder)}{tasks}"


def twin_command(manifest: Manifest, folder: Path | None) -> str:
    """The command that records the twin of the run in `folder`."""
    seed = f" --seed {manifest.identity.twin}" if manifest.identity.twin else ""
    return f"spectral twin {_arguments(manifest, folder)}{seed}"


def _arguments(manifest: Manifest, folder: Path | None) -> str:
    model = "" if manifest.details.get("on_hub", True) else " --model FOLDER"
    return shlex.quote(str(folder or manifest.subject)) + model


def part_path(folder: Path, job: Job) -> Path:
    """Where a job's arrays are stored."""
    return folder / f"{job.name}.npz"


def read_manifest(folder: Path) -> Manifest:
    """The manifest of the run in `folder`, in today's format whichever release wrote it."""
    try:
        return _FORMAT.read(folder / MANIFEST, _manifest)
    except NotStored:
        raise SpectralError(f"{folder} is not a run: it has no {MANIFEST}.") from None


def _manifest(content: Content) -> Manifest:
    checksum = content.pop("checksum", None)
    require_checksum(content, checksum)
    version, protocol = content.pop("version"), content["protocol"]
    if version == 1:
        protocol = content["protocol"] = FIRST_VERSIONS[content["kind"]] | protocol
    if version < 3 and content["kind"] == "model":
        protocol.pop("spans", None)  # One version, always 1, stood for all the measurements.
        protocol["draw"] = None if protocol.get("twin") is None else 1
    return Manifest.model_validate(content)


def open_run(folder: str | PathLike[str]) -> Run:
    """Open a stored run, of any released format, after checking that it is whole and unaltered.

    Args:
        folder: A run's folder, which holds its `manifest.json`.

    Returns:
        A `Run`. `run[name]` reads that array, with a row for each task; `run.arrays` has the names, and
        `run.manifest` says how it was made.

    Example:
        >>> run = open_run("runs/phase")
        >>> run["alpha.whole"]  # (tasks, layers)
    """
    folder = Path(folder).expanduser()
    manifest = read_manifest(folder)
    paths = [part_path(folder, job) for job in manifest.jobs]
    if not manifest.complete:
        done = sum(path.exists() for path in paths)
        remedy = "Repeat the command that started it, and it resumes."
        if manifest.of_first_format:
            remedy = "Only the release that began it can resume it. Otherwise, delete it and measure again."
        raise DamagedRun(
            f"The run {folder} is unfinished: {done} of {len(paths)} parts are recorded. {remedy}"
        )
    for path in paths:
        try:
            found = file_digest(path)
        except FileNotFoundError:
            raise _damaged(folder, f"{path.name} is missing") from None
        except OSError as error:
            raise SpectralError(f"Cannot read {path}: {error.strerror}.") from None
        if found != manifest.parts[path.stem]:
            fault = "was altered after it was written" if zipfile.is_zipfile(path) else "is truncated"
            raise _damaged(folder, f"{path.name} {fault}")
    return Run(manifest, _Parts(paths), folder)


def run_folders(folder: Path) -> list[Path]:
    """`folder` if it is a run, and otherwise the runs directly inside it, but for scripts' own."""
    inside = sorted(path.parent for path in folder.glob(f"*/{MANIFEST}") if path.parent.name not in SCRIPTED)
    return inside if inside and not (folder / MANIFEST).exists() else [folder]


def one_run(folder: Path, prefer: str) -> Run:
    """The run in `folder`, or of several inside it the one of the suite to `prefer`. It is strict."""
    folders = run_folders(folder.expanduser())
    chosen = [path for path in folders if len(folders) == 1 or read_manifest(path).suite == prefer]
    if len(chosen) != 1:
        raise SpectralError(
            f"{folder} holds {len(folders)} runs, {len(chosen)} of them of the `{prefer}` suite. "
            f"Name one, such as {(chosen or folders)[0]}."
        )
    return open_run(chosen[0]).strictly()


def _damaged(folder: Path, fault: str) -> DamagedRun:
    return DamagedRun(f"The run {folder} is damaged: {fault}. {_REMEDY}")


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


def open_part(path: Path) -> NpzFile:
    """A part of a run that was whole when it was opened."""
    try:
        return np.load(path)
    except FileNotFoundError:
        raise SpectralError(
            f"The run {path.parent} was refreshed or removed while it was being read. Repeat the command."
        ) from None


def _read_pieces(part: NpzFile) -> np.ndarray:
    """As variable-width strings, a row at a time: on disk, every token is padded to the longest one."""
    assert part.zip is not None
    with part.zip.open("pieces.npy") as file:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        pieces = np.empty(shape, np.dtypes.StringDType())
        for row in pieces:
            row[:] = np.frombuffer(file.read(shape[1] * dtype.itemsize), dtype)
    return pieces


class _Parts(Mapping[str, np.ndarray]):
    """Reads an array when it is first asked for. Rows follow `index` where parts have one, else the jobs."""

    def __init__(self, paths: list[Path]) -> None:
        self._paths = paths
        self._read: dict[str, np.ndarray] = {}

    @cached_property
    def _holders(self) -> dict[str, list[Path]]:
        holders: dict[str, list[Path]] = {}
        for path in self._paths:
            with open_part(path) as part:
                for name in part.files:
                    holders.setdefault(name, []).append(path)
        # A run that a later release resumed may have a new array in only some batches, and so lacks it.
        batches = set(holders.get("index", ()))
        return {name: paths for name, paths in holders.items() if not set(paths) < batches}

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._read:
            pieces, indices = [], []
            for path in self._holders[name]:
                with open_part(path) as part:
                    pieces.append(_read_pieces(part) if name == "pieces" else np.atleast_1d(part[name]))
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
