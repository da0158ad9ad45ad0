"""Which runs exist, shipped or cached, and which of them is judged. Runs are chosen nowhere else."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Literal, Self

from spectral.errors import DamagedRun
from spectral.evidence.format import MANIFEST, Manifest, read_manifest
from spectral.evidence.protocol import ModelProtocol
from spectral.evidence.staleness import stale_message
from spectral.evidence.store import cache_root
from spectral.tasks.suites import FIXED_TEXTS, SCRIPTED, SUITE_NAMES

FIXTURES = Path(str(files("spectral.fixtures")))
SHIPPED = FIXTURES / "evidence"
Kind = Literal["model", "corpus"]
Origin = Literal["shipped", "cached", "measured now"]


@dataclass(frozen=True)
class Entry:
    """A finished run that has been found, and not yet opened."""

    folder: Path
    origin: Origin
    manifest: Manifest | None
    """None if it cannot be read. Opening the run then says why."""

    @property
    def subject(self) -> str:
        """Its subject's key, which names the folder above it."""
        return self.folder.parent.name

    @property
    def suite(self) -> str:
        """Known even where the manifest is damaged."""
        return self.manifest.suite if self.manifest else self.folder.name.partition("-")[0]

    @property
    def kind(self) -> Kind:
        """Known even where the manifest is damaged."""
        if self.manifest:
            return self.manifest.kind
        return "model" if self.suite in (*SUITE_NAMES, *SCRIPTED) else "corpus"

    @property
    def stale(self) -> str:
        """Why it is not judged as it is, and what mends it; empty if it is current."""
        return stale_message(self.manifest, self.folder) if self.manifest else ""


class Index:
    """The available runs, by subject."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._entries: dict[tuple[Kind, str], list[Entry]] = {}
        for entry in entries:
            self._entries.setdefault((entry.kind, entry.subject), []).append(entry)

    @classmethod
    def at_hand(cls, *, shipped_only: bool = False) -> Self:
        """The cache's runs, newest first, and then those shipped with the package."""
        cached = [] if shipped_only else _found(cache_root(), "cached")
        cached.sort(key=lambda entry: entry.manifest.details["recorded"] if entry.manifest else "~")
        return cls([*reversed(cached), *_found(SHIPPED, "shipped")])

    def keys(self, kind: Kind) -> list[str]:
        """The subjects that have any run, even a stale one."""
        return sorted(key for its_kind, key in self._entries if its_kind == kind)

    def shipped_suites(self, kind: Kind, key: str) -> frozenset[str]:
        """The suites of this subject that the package holds."""
        return frozenset(
            entry.suite for entry in self._entries.get((kind, key), ()) if entry.origin == "shipped"
        )

    def chosen(self, kind: Kind, key: str, *, named: bool, precision: str | None = None) -> dict[str, Entry]:
        """A subject's run of each suite. One is stale only if the suite has no current run.

        Shipped evidence stands unless the user has `named` the model. A user's file may bear a shipped
        corpus's name, so those always stand.
        """
        entries = self._entries.get((kind, key), [])
        if self.shipped_suites(kind, key) and not (named and kind == "model"):
            entries = [entry for entry in entries if entry.origin == "shipped"]
        current = _of_one_version([entry for entry in entries if not entry.stale], precision)
        by_suite: dict[str, Entry] = {}
        for entry in [*_of_one_format(current), *(entry for entry in entries if entry.stale)]:
            by_suite.setdefault(entry.suite, entry)
        return by_suite


def _of_one_version(entries: list[Entry], precision: str | None) -> list[Entry]:
    """Suites in other precisions or of other weights are never mixed: the most complete version is kept."""
    versions: dict[tuple[str, str], list[Entry]] = {}
    others = []
    for entry in entries:
        if entry.manifest and isinstance(protocol := entry.manifest.protocol, ModelProtocol):
            versions.setdefault((protocol.precision, protocol.weights), []).append(entry)
        else:
            others.append(entry)

    def merit(version: tuple[str, str]) -> tuple[bool, int]:
        return version[0] == precision, len({entry.suite for entry in versions[version]})

    return others + (versions[max(versions, key=merit)] if versions else [])


def _of_one_format(entries: list[Entry]) -> list[Entry]:
    """A model's place in a pair can change its format under one key. The fixed texts are always plain."""
    formats = {
        entry.folder: entry.manifest.protocol.format
        for entry in entries
        if entry.manifest
        and isinstance(entry.manifest.protocol, ModelProtocol)
        and entry.suite not in FIXED_TEXTS
    }
    newest = next(iter(formats.values()), None)
    return [entry for entry in entries if formats.get(entry.folder, newest) == newest]


def _found(root: Path, origin: Origin) -> list[Entry]:
    entries = []
    for path in sorted(root.glob(f"*/*/{MANIFEST}")):
        try:
            manifest = read_manifest(path.parent)
        except DamagedRun:
            entries.append(Entry(path.parent, origin, None))
        else:
            if manifest.complete:
                entries.append(Entry(path.parent, origin, manifest))
    return entries


def index_of(origins: Mapping[Path, Origin]) -> Index:
    """Exactly these runs."""
    return Index(Entry(folder, origin, read_manifest(folder)) for folder, origin in origins.items())
