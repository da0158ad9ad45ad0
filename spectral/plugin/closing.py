"""The end of a run: the baseline's update, the report, and the summary in words."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tabulate import tabulate

from spectral.errors import SpectralError
from spectral.evidence.index import Origin
from spectral.harness.catalog import EvidenceCatalog
from spectral.harness.row import Key, Row, in_order
from spectral.harness.rules import Verdict
from spectral.plugin.judging import Judging, Outcome
from spectral.report.headline import counts, verdict_table
from spectral.text import printable

NOT_DONE = 7
"""The exit status when something that was asked for could not be measured or written. Pytest uses 0 to 6."""
_MOST_NAMED = 6


def close(judging: Judging, sent: Sequence[str], *, crashed: bool) -> tuple[list[str], int]:
    """The summary's lines, and the exit status if it is not pytest's own."""
    outcomes = [Outcome.model_validate_json(text) for text in sent]
    rows = in_order(outcome.row for outcome in outcomes if outcome.row)
    asked = {key for outcome in outcomes for key in outcome.asked}
    origins = {folder: origin for outcome in outcomes for folder, origin in outcome.origins.items()}
    failures = {key: messages for outcome in outcomes for key, messages in outcome.failures.items()}
    retired, unknown = (
        {key for outcome in outcomes for key in getattr(outcome, name)} for name in ("retired", "unknown")
    )
    lines = [_table(rows, asked, everything=bool(judging.options.keyword) and not asked), "", _tally(rows)]
    lines += dict.fromkeys(outcome.advice for outcome in outcomes if outcome.advice)
    if retired and not judging.options.claims_update:
        lines.append(_unjudged(retired, "that no longer exist", "--claims-update drops them"))
    if unknown:
        lines.append(_unjudged(unknown, "that no longer exist, or were not collected", "they are kept"))
    if hints := next((outcome.hints for outcome in outcomes if outcome.hints), None):
        lines += [
            "These findings were printed for other models. To replicate them:",
            *(f"  {h}" for h in hints),
        ]
    errors = [f"Could not measure {key}. {message}" for key in failures for message in failures[key]]
    try:
        lines += _write(
            judging,
            rows,
            retired,
            origins,
            crashed=crashed or len(rows) < len(outcomes),
            failed=bool(failures),
        )
    except SpectralError as error:
        errors.append(str(error))
    return [printable(line) for line in lines + errors], NOT_DONE if errors else 0


def _write(
    judging: Judging,
    rows: list[Row],
    retired: set[Key],
    origins: dict[Path, Origin],
    *,
    crashed: bool,
    failed: bool,
) -> list[str]:
    lines, options = [], judging.options
    if options.claims_update and (crashed or failed):
        lines.append("The baseline is unchanged, since the run had an error.")
    elif options.claims_update:
        lines += [f"Accepted into {path}" for path in judging.baseline.accept(rows, retired)] or [
            "No baseline was written."
        ]
    if options.claims_report and crashed:
        lines.append("No report was written, since the run had an error.")
    elif options.claims_report:
        from spectral.report.claims import write_report

        catalog = EvidenceCatalog.of_judged(judging.request, origins)
        folder = judging.folder / options.claims_report
        lines.append(f"Report: {write_report(rows, catalog, folder, judging.request.options)}")
    return lines


def _unjudged(keys: set[Key], what: str, fate: str) -> str:
    claims = sorted({claim for claim, _, _ in keys})
    named = ", ".join(claims[:_MOST_NAMED]) + (" and others" if len(claims) > _MOST_NAMED else "")
    return f"The baseline has {len(keys)} entries for rows {what} ({named}); {fate}."


def _table(rows: list[Row], asked: set[str], *, everything: bool) -> str:
    """Row by row for what was singled out, and otherwise a line a finding."""
    chosen = [row for row in rows if everything or asked & set(map(str, row.members))]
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
