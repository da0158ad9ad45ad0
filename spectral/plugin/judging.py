"""From a claim and a subject to a pytest outcome."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

import pytest
from pydantic import BaseModel

from spectral.analysis.estimate import Estimate
from spectral.digest import digest
from spectral.errors import SpectralError
from spectral.evidence.format import Run
from spectral.harness import request
from spectral.harness.baseline import Baseline
from spectral.harness.catalog import EvidenceCatalog
from spectral.harness.claim import Claim, Finding, declared
from spectral.harness.row import Row, make_row
from spectral.harness.rules import Judgement, Verdict
from spectral.harness.subjects import Group, Incomparable, Subject, Unmeasured
from spectral.models.registry import MODELS, PAPER_MODELS
from spectral.text import printable


class Outcome(BaseModel, frozen=True):
    """What one test tells the closing summary."""

    row: Row | None = None
    """None if its evidence could not be trusted."""
    origins: dict[Path, str] = {}
    """Of the runs that the row was judged on."""
    asked: list[str] = []
    failures: dict[str, str] = {}
    hints: list[str] = []


class Judging:
    def __init__(self, config: pytest.Config) -> None:
        self.options = config.option
        self.folder = config.invocation_params.dir
        self.request = request.parse(config.option)
        capture = config.pluginmanager.get_plugin("capturemanager")
        aloud = capture.global_and_fixture_disabled if capture else nullcontext
        self.catalog = EvidenceCatalog(self.request, aloud)
        self.baseline = Baseline(
            self.options.claims_baseline, self.folder, shipped_only=self.request.shipped_only
        )
        self._findings: dict[str, Finding] = {}
        self._hints: list[str] = []
        self._told: set[str] = set()

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        if claim := declared(metafunc.function):
            self._findings[claim.finding.id] = claim.finding
            subjects = list(claim.scope(self.catalog))
            metafunc.parametrize("claim_subject", subjects, ids=[f"{s.key}-{claim.basis}" for s in subjects])

    def select(self, items: list[pytest.Item]) -> None:
        """After `-k`: decides what may be measured, and orders the rows so that each model loads once."""
        places: dict[pytest.Item, tuple[int, str]] = {}
        for item in items:
            subject = getattr(item, "callspec", None) and item.callspec.params.get("claim_subject")  # type: ignore[attr-defined]
            if isinstance(subject, Subject | Group):
                audit = declared(item.function).basis == "paper"  # type: ignore[attr-defined,union-attr]
                places[item] = (0 if audit else 1 if isinstance(subject, Subject) else 2, subject.key)
        self.catalog.keep_mentioned({part for _, key in places.values() for part in key.split("+")})
        if self.catalog.asked or self.request.replay:
            items.sort(key=lambda item: places.get(item, (0, "")))
        self._hints = _replications_elsewhere(self.catalog.asked, list(self._findings.values()))

    def judge(self, claim: Claim, subject: Subject | Group, send: Callable[[str], None]) -> None:
        row, origins = self._row(claim, subject, send)
        stored = self.baseline.entries(row)
        like = [entry for entry in stored if row.lacks_evidence or entry.protocol == row.protocol]
        if stored and not like and not self.options.claims_update:
            note = "; the baseline's entry is for another precision or other tasks, and counts as absent"
            row = row.model_copy(update={"reason": row.reason + note})
        asked, failures = self.catalog.asked, self.catalog.failures
        outcome = Outcome(row=row, origins=origins, asked=asked, failures=failures, hints=self._hints)
        send(outcome.model_dump_json())
        if row.lacks_evidence and failures.keys() & subject.key.split("+"):
            pytest.skip(row.reason)
        accepted = self.options.claims_update
        _conclude(row, "" if accepted or not like else like[0].change(row), known=accepted or bool(like))

    def _row(
        self, claim: Claim, subject: Subject | Group, send: Callable[[str], None]
    ) -> tuple[Row, dict[Path, str]]:
        """The row, and where each run that it rests on came from."""
        self.catalog.used.clear()
        try:
            judgement = claim.judge(subject)
        except Unmeasured as missing:
            judgement = Judgement(Verdict.UNMEASURED, Estimate(math.nan), str(missing))
            return make_row(
                claim, subject.key, judgement, protocol="mixed" * isinstance(missing, Incomparable)
            ), {}
        except SpectralError as error:
            send(Outcome().model_dump_json())
            if (message := printable(str(error))) in self._told:
                pytest.skip("its evidence cannot be trusted; see the first failure")
            self._told.add(message)
            raise pytest.fail.Exception(message, pytrace=False) from None
        origins = {run.path: self.catalog.origins[run] for run in self.catalog.used if run.path}
        evidence = ", ".join(sorted(set(origins.values())))
        return make_row(claim, subject.key, judgement, evidence, _protocol(self.catalog.used)), origins


def _conclude(row: Row, change: str, *, known: bool) -> None:
    observed = printable(f"{row.verdict}{row.shown and ': ' + row.shown}; {row.reason}")
    if row.verdict == Verdict.UNMEASURED and change:
        change = "its evidence went missing"
    if change or (row.verdict == Verdict.REFUTED and row.kind != "extension" and not known):
        lines = [
            f"{row.claim} on {row.subject} ({row.basis}): {row.statement}",
            f"observed: {observed}",
            *([f"printed:  {row.printed}"] if row.printed else []),
            f"changed:  {change or 'this refutation is not in the baseline'}",
            "To accept it, repeat the command with --claims-update.",
        ]
        pytest.fail("\n".join(lines), pytrace=False)
    if row.verdict == Verdict.UNMEASURED:
        pytest.skip(observed)
    if row.verdict != Verdict.SUPPORTED:
        # With a traceback, which nobody reads, pytest spends more time on xfails than we do on judging.
        raise pytest.xfail.Exception(observed, pytrace=False)


def _protocol(runs: list[Run]) -> str:
    protocols = {(run.manifest.subject, run.manifest.suite): run.manifest.protocol for run in runs}
    precisions = "+".join(sorted({protocol["precision"] for protocol in protocols.values()}))
    tasks = sorted((*key, protocol["tasks"]) for key, protocol in protocols.items())
    return f"{precisions}/{digest(tasks)[:8]}" if runs else ""


def _replications_elsewhere(asked: list[str], findings: list[Finding]) -> list[str]:
    """For one of the paper's models, the commands that replicate what was printed for its other models."""
    if not set(asked) & set(PAPER_MODELS):
        return []
    hints = []
    for finding in sorted(findings, key=lambda finding: finding.order):
        groups = [key.split("+") for key in finding.replicates if set(key.split("+")) <= set(MODELS)]
        if finding.headline and groups and not any(set(group) <= set(asked) for group in groups):
            keys = f"({' or '.join(groups[0])})" if len(groups[0]) > 1 else groups[0][0]
            hints.append(f'pytest claims -k "{finding.id} and {keys}"')
    return hints
