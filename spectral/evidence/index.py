"""Which runs are at hand: those shipped with the package, and those in the user's cache."""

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
_SAME_SUBJECT = ("weights", "precision")


@dataclass(frozen=True)
class Entry:
    folder: Path
    origin: str
    """`shipped` or `cached`."""
    manifest: Manifest | None
    """None if it cannot be read. Opening the run then says why."""


def index(*, shipped_only: bool = False) -> dict[str, dict[str, dict[str, Entry]]]:
    """The run to judge for each kind, subject and suite.

    A model's newest cached run comes first, and its other suites must have the same weights and precision.
    A shipped corpus is never replaced, since a user's file may bear its name.
    """
    cached = [] if shipped_only else _entries(cache_root(), "cached")
    cached.sort(
        key=lambda entry: entry.manifest.details.get("recorded", "") if entry.manifest else "~", reverse=True
    )
    shipped = _entries(SHIPPED, "shipped")
    kinds = {entry.folder.parent.name: entry.manifest.kind for entry in cached + shipped if entry.manifest}
    reserved = {entry.folder.parent.name for entry in shipped}
    found: dict[str, dict[str, dict[str, Entry]]] = {"model": {}, "corpus": {}}
    for entry in cached + shipped:
        subject, suite = entry.folder.parent.name, entry.folder.name.partition("-")[0]
        kind = kinds.get(subject, "model" if suite in SUITE_NAMES else "corpus")
        if kind == "corpus" and entry.origin == "cached" and subject in reserved:
            continue
        suites = found[kind].setdefault(subject, {})
        if all(kind == "corpus" or _alike(entry.manifest, other.manifest) for other in suites.values()):
            suites.setdefault(suite, entry)
    return {kind: dict(sorted(subjects.items())) for kind, subjects in found.items()}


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


def _alike(first: Manifest | None, second: Manifest | None) -> bool:
    return not (first and second) or all(first.protocol[key] == second.protocol[key] for key in _SAME_SUBJECT)
