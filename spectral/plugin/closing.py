"""The end of a run: the baseline's update, the report, and what is said last."""

from collections.abc import Sequence

from spectral.errors import SpectralError
from spectral.harness.catalog import EvidenceCatalog
from spectral.harness.row import Key, in_order
from spectral.harness.summary import Summary, summarise
from spectral.plugin.judging import Judging, Outcome
from spectral.report.terminal import answer_lines, tally
from spectral.text import printable

NOT_DONE = 7
"""The exit status when something that was asked for could not be measured or written. Pytest uses 0 to 6."""
_MOST_NAMED = 6


def close(judging: Judging, sent: Sequence[str], width: int, *, crashed: bool) -> tuple[list[str], int]:
    """The closing lines, which end with the answers, and the exit status if it is not pytest's own."""
    outcomes = [Outcome.model_validate_json(text) for text in sent]
    rows = in_order(outcome.row for outcome in outcomes if outcome.row)
    summary = summarise(rows, {key for outcome in outcomes for key in outcome.asked}, judging.request.words)
    failures = {key: messages for outcome in outcomes for key, messages in outcome.failures.items()}
    errors = [f"Could not measure {key}. {message}" for key in failures for message in failures[key]]
    crashed = crashed or len(rows) < len(outcomes)

    lines = [tally(rows), *_notes(outcomes, summary, updating=judging.options.claims_update)]
    try:
        lines += _accept(judging, outcomes, summary, sound=not (crashed or failures))
        lines += _report(judging, outcomes, summary, sound=not crashed)
    except SpectralError as error:
        errors.append(str(error))
    lines += [] if crashed else answer_lines(summary, width)
    return [printable(line) for line in lines + errors], NOT_DONE if errors else 0


def _notes(outcomes: Sequence[Outcome], summary: Summary, *, updating: bool) -> list[str]:
    lines = list(dict.fromkeys(outcome.advice for outcome in outcomes if outcome.advice))
    if (retired := _retired(outcomes)) and not updating:
        lines.append(_unjudged(retired, "that no longer exist", "--claims-update drops them"))
    if unknown := {key for outcome in outcomes for key in outcome.unknown}:
        lines.append(_unjudged(unknown, "that no longer exist, or were not collected", "they are kept"))
    if summary.unnamed:
        lines.append(
            f"Also judged from your cache: {', '.join(summary.unnamed)}. Name one with -k for its answers."
        )
    if hints := next((outcome.hints for outcome in outcomes if outcome.hints), None):
        lines += [
            "These findings were printed for other models. To replicate them:",
            *(f"  {hint}" for hint in hints),
        ]
    return lines


def _retired(outcomes: Sequence[Outcome]) -> set[Key]:
    return {key for outcome in outcomes for key in outcome.retired}


def _unjudged(keys: set[Key], what: str, fate: str) -> str:
    claims = sorted({claim for claim, _, _ in keys})
    named = ", ".join(claims[:_MOST_NAMED]) + (" and others" if len(claims) > _MOST_NAMED else "")
    return f"The baseline has {len(keys)} entries for rows {what} ({named}); {fate}."


def _accept(judging: Judging, outcomes: Sequence[Outcome], summary: Summary, *, sound: bool) -> list[str]:
    if not judging.options.claims_update:
        return []
    if not sound:
        return ["The baseline is unchanged, since the run had an error."]
    written = judging.baseline.accept(summary.rows, _retired(outcomes))
    return [f"Accepted into {path}" for path in written] or ["No baseline was written."]


def _report(judging: Judging, outcomes: Sequence[Outcome], summary: Summary, *, sound: bool) -> list[str]:
    if not judging.options.claims_report:
        return []
    if not sound:
        return ["No report was written, since the run had an error."]
    from spectral.report.claims import write_report

    origins = {folder: origin for outcome in outcomes for folder, origin in outcome.origins.items()}
    catalog = EvidenceCatalog.of_judged(judging.request, origins)
    folder = judging.folder / judging.options.claims_report
    return [f"Report: {write_report(summary, catalog, folder, judging.request.options)}"]
