"""The verdicts that have been accepted, against which a run shows what changed."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError

from spectral.errors import SpectralError, too_new
from spectral.evidence.index import FIXTURES
from spectral.files import write_text
from spectral.harness.row import Row, figure
from spectral.harness.rules import Verdict

VERSION = 1
OWN = "spectral-baseline.json"
"""A user's own, in the folder that pytest is run from."""
SHIPPED = FIXTURES / "baseline.json"
Key = tuple[str, str, str]


class Entry(BaseModel, frozen=True):
    claim: str
    subject: str
    basis: str
    verdict: Verdict
    estimate: float | None
    interval: tuple[float, float] | None
    protocol: str

    def change(self, row: Row) -> str:
        """How `row` differs from this, if it does."""
        if row.verdict != self.verdict:
            return f"the baseline has it {self.verdict}"
        if row.estimate is None or self.estimate is None:
            return "" if row.estimate == self.estimate else "its estimate appeared or went missing"
        width = self.interval[1] - self.interval[0] if self.interval else 0.0
        if abs(row.estimate - self.estimate) > max(width / 4, 1e-4 * abs(self.estimate), 1e-9):
            return f"it drifted from the baseline's {figure(self.estimate)} by over a quarter of the interval"
        return ""


def _read(path: Path) -> dict[Key, Entry]:
    try:
        content = json.loads(path.read_bytes())
        if content["version"] > VERSION:
            raise SpectralError(too_new(f"The baseline {path}", content["version"], VERSION))
        entries = [Entry.model_validate(entry) for entry in content["entries"]]
    except FileNotFoundError:
        return {}
    except (OSError, json.JSONDecodeError, UnicodeError, ValidationError, KeyError, TypeError) as error:
        cause = str(error).partition("\n")[0]
        raise SpectralError(
            f"The baseline {path} cannot be read ({cause}). Restore it, or delete it."
        ) from None
    return {(entry.claim, entry.subject, entry.basis): entry for entry in entries}


def _write(path: Path, rows: Iterable[Row]) -> None:
    before = _read(path)
    entries = dict(before)
    for row in rows:
        if row.lacks_evidence:
            entries.pop(row.key, None)
        elif row.verdict != Verdict.UNMEASURED:
            entries[row.key] = Entry.model_validate(row.model_dump())
    if entries != before:
        lines = ",\n".join(entries[key].model_dump_json() for key in sorted(entries))
        write_text(path, f'{{"version": {VERSION}, "entries": [\n{lines}\n]}}\n')


class Baseline:
    """A named file alone; otherwise the user's own entries, over those that are shipped."""

    def __init__(self, named: Path | None, folder: Path, *, shipped_only: bool) -> None:
        self._own = None if shipped_only and not named else folder / (named or OWN)
        self._own_entries = _read(self._own) if self._own else {}
        self._shipped_entries = {} if named else _read(SHIPPED)
        checkout = FIXTURES.parent
        self._maintained = (
            not named and (checkout / "pyproject.toml").exists() and folder.is_relative_to(checkout)
        )

    def entries(self, row: Row) -> list[Entry]:
        return [layer[row.key] for layer in (self._own_entries, self._shipped_entries) if row.key in layer]

    def accept(self, rows: Sequence[Row]) -> list[Path]:
        """Only in a checkout, and only from shipped evidence, is the shipped baseline changed."""
        shipped = [row for row in rows if self._maintained and row.evidence in ("", "shipped")]
        elsewhere = {row.key for row in shipped} - self._own_entries.keys()
        own = [row for row in rows if row.key not in elsewhere]
        written = [(path, part) for path, part in ((SHIPPED, shipped), (self._own, own)) if path and part]
        for path, part in written:
            _write(path, part)
        return [path for path, _ in written if path.exists()]
