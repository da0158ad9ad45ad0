"""Which runs are at hand: those shipped with the package, and those in the user's cache."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from spectral.engine.fit import ESTIMATOR
from spectral.errors import DamagedRun
from spectral.evidence.format import MANIFEST, Manifest, read_manifest
from spectral.evidence.store import cache_root
from spectral.tasks.suites import SUITE_NAMES, builtin_suite

FIXTURES = Path(str(files("spectral.fixtures")))
SHIPPED = FIXTURES / "evidence"


@dataclass(frozen=True)
class Entry:
    folder: Path
    origin: str
    """`shipped`, `cached` or `measured now`."""
    manifest: Manifest | None
    """None if it cannot be read. Opening the run then says why."""

    @property
    def subject(self) -> str:
        return self.folder.parent.name

    @property
    def suite(self) -> str:
        return self.folder.name.partition("-")[0]

    @property
    def kind(self) -> str:
        return self.manifest.kind if self.manifest else "model" if self.suite in SUITE_NAMES else "corpus"


Index = dict[str, dict[str, dict[str, Entry]]]
"""By kind, subject and suite."""


def index(*, shipped_only: bool = False, precision: str | None = None) -> Index:
    """The run to judge for each subject and suite: the newest cached one, or else the shipped one."""
    cached = [] if shipped_only else _entries(cache_root(), "cached")
    cached.sort(key=lambda entry: entry.manifest.details["recorded"] if entry.manifest else "~", reverse=True)
    subjects: dict[str, list[Entry]] = {}
    for entry in cached + _entries(SHIPPED, "shipped"):
        subjects.setdefault(entry.subject, []).append(entry)
    return arranged(entry for entries in subjects.values() for entry in _belonging(entries, precision))


def arranged(entries: Iterable[Entry]) -> Index:
    found: Index = {"model": {}, "corpus": {}}
    for entry in sorted(entries, key=lambda entry: entry.subject):
        found[entry.kind].setdefault(entry.subject, {}).setdefault(entry.suite, entry)
    return found


def _belonging(entries: list[Entry], precision: str | None) -> list[Entry]:
    """Of the runs under one name, those that are of one subject."""
    if entries[-1].kind == "corpus":
        # A user's file may bear a shipped corpus's name.
        return [entry for entry in entries if entry.origin == entries[-1].origin]
    versions: dict[tuple[str, str], list[Entry]] = {}
    for entry in entries:
        if entry.manifest:
            versions.setdefault(
                (entry.manifest.protocol["precision"], entry.manifest.protocol["weights"]), []
            ).append(entry)
    # The most complete version, so that one suite in another precision does not hide all the shipped ones.
    best = max(
        versions, key=lambda key: (key[0] == precision, len({e.suite for e in versions[key]})), default=None
    )
    return [entry for entry in entries if not entry.manifest] + (versions[best] if best else [])


def _entries(root: Path, origin: str) -> list[Entry]:
    entries = []
    for path in sorted(root.glob(f"*/*/{MANIFEST}")):
        try:
            manifest = read_manifest(path.parent)
        except DamagedRun:
            entries.append(Entry(path.parent, origin, None))
        else:
            if manifest.complete and is_current(manifest):
                entries.append(Entry(path.parent, origin, manifest))
    return entries


def is_current(manifest: Manifest) -> bool:
    """Whether today's estimator made this run, and for the default protocol, on today's tasks."""
    if manifest.kind == "corpus":
        return True
    default_tasks = (
        "@" in manifest.subject or manifest.protocol["tasks"] == builtin_suite(manifest.suite).digest
    )
    return default_tasks and manifest.protocol["estimator"] == ESTIMATOR
