"""The end of a run: the baseline's update, the report, and the summary in words."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tabulate import tabulate

from spectral.errors import SpectralError
from spectral.harness.catalog import EvidenceCatalog
from spectral.harness.row import Row, in_order
from spectral.harness.rules import Verdict
from spectral.plugin.judging import Judging, Outcome
from spectral.report.headline import counts, verdict_table
from spectral.text import printable

NOT_DONE = 7
"""The exit status when something that was asked for could not be measured or written. Pytest uses 0 to 6."""


def close(judging: Judging, sent: Sequence[str], *, crashed: bool) -> tuple[list[str], int]:
    """The summary's lines, and the exit status if it is not pytest's own."""
    outcomes = [Outcome.model_validate_json(text) for text in sent]
    rows = in_order(outcome.row for outcome in outcomes if outcome.row)
    asked = {key for outcome in outcomes for key in outcome.asked}
    origins = {folder: origin for outcome in outcomes for folder, origin in outcome.origins.items()}
    failures = {key: message for outcome in outcomes for key, message in outcome.failures.items()}
    lines = [_table(rows, asked, everything=bool(judging.options.keyword) and not asked), "", _tally(rows)]
    if hints := next((outcome.hints for outcome in outcomes if outcome.hints), None):
        lines += [
            "These findings were printed for other models. To replicate them:",
            *(f"  {h}" for h in hints),
        ]
    errors = [f"Could not measure {key}. {message}" for key, message in failures.items()]
    try:
        lines += _write(
            judging, rows, origins, crashed=crashed or len(rows) < len(outcomes), failed=bool(failures)
        )
    except SpectralError as error:
        errors.append(str(error))
    return [printable(line) for line in lines + errors], NOT_DONE if errors else 0


def _write(
    judging: Judging, rows: list[Row], origins: dict[Path, str], *, crashed: bool, failed: bool
) -> list[str]:
    lines, options = [], judging.options
    if options.claims_update and (crashed or failed):
        lines.append("The baseline is unchanged, since the run had an error.")
    elif options.claims_update:
        lines += [f"Accepted into {path}" for path in judging.baseline.accept(rows)] or [
            "No baseline was written."
        ]
    if options.claims_report and crashed:
        lines.append("No report was written, since the run had an error.")
    elif options.claims_report:
        from spectral.report.claims import write_report

        catalog = EvidenceCatalog.of_judged(judging.request, origins)
        lines.append(f"Report: {write_report(rows, catalog, judging.folder / options.claims_report)}")
    return lines


def _table(rows: list[Row], asked: set[str], *, everything: bool) -> str:
    """Row by row for what was singled out, and otherwise a line a finding."""
    chosen = [row for row in rows if everything or asked & set(row.subject.split("+"))]
    shown = [row for row in chosen if row.verdict != Verdict.UNMEASURED]
    if not shown:
        return verdict_table(rows, "simple")
    cells = [(row.claim, row.subject, row.basis, row.verdict, row.shown, row.printed) for row in shown]
    headers = ("claim", "subject", "basis", "verdict", "ours (95% interval)", "printed")
    return tabulate(cells, headers, disable_numparse=True)


def _tally(rows: list[Row]) -> str:
    tally = Counter(row.verdict for row in rows)
    words = ", ".join(f"{tally[verdict]} {verdict}" for verdict in Verdict)
    kinds = [
        (kind, [row.verdict for row in rows if row.kind == kind])
        for kind in ("audit", "replication", "extension")
    ]
    parts = [f"  {kind} rows: {counts(verdicts)}" for kind, verdicts in kinds if verdicts]
    return "\n".join(
        [f"Of {len(rows)} claims: {words}.", *parts, "Green means that nothing changed, not that they hold."]
    )
