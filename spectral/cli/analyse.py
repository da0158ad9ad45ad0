"""The commands that read stored results, and load no model."""

import json
import warnings
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from spectral.cli.options import FigureFile, say

MOVED_STATUS = 1
Runs = Annotated[Path, Argument(help="A run, or a folder of runs as `measure --out` writes.")]
GradedRun = Annotated[Path, Argument(help="A run with graded answers, from `spectral measure`.")]
Span = Annotated[str, Option(help="whole, prompt, response or any other stored span.")]


def contrast(
    run: Runs,
    by: Annotated[str, Option(help="category, kind, correct, parsed or cut_off.")] = "category",
    groups: Annotated[
        tuple[str, str] | None, Option(metavar="A B", help="Two of the groups: A less B is given.")
    ] = None,
    span: Span = "whole",
    as_json: Annotated[bool, Option("--json", help="Print JSON, with each layer too.")] = False,
    figure: FigureFile = None,
) -> None:
    """Do two groups differ in α? As they are, at equal length and repetition, and beyond the twin."""
    from spectral.evidence.format import one_run
    from spectral.evidence.staleness import require_current
    from spectral.evidence.twins import twin_of
    from spectral.findings.phase.contrast import contrast_alpha, two_groups
    from spectral.report.contrast import contrast_json, contrast_text

    chosen = one_run(run, prefer="texts")
    require_current(chosen, labels=by in ("correct", "parsed") or span.endswith("_before_answer"))
    subject, suite = chosen.manifest.subject, chosen.manifest.suite
    pair, twin = two_groups(chosen, by, groups, span), twin_of(chosen)
    overall = contrast_alpha(pair, twin)
    layers = range(pair.alpha.shape[1]) if figure or as_json else ()
    by_layer = [contrast_alpha(pair, twin, layer) for layer in layers]
    if figure:
        from spectral.report.figures.contrast import draw_contrast
        from spectral.report.figures.style import save

        save(draw_contrast(pair, by_layer, f"{subject}, span {span}"), figure)
    if as_json:
        content = {"subject": subject, "suite": suite, "by": by} | contrast_json(pair, overall, by_layer)
        say(json.dumps(content, indent=1, allow_nan=False))
    else:
        title = f"{subject} {suite}: α of the span {span}, averaged over layers, by {by}"
        say(f"{title}\n\n{contrast_text(pair, overall)}")


def compare(
    run_a: Runs,
    run_b: Annotated[Path, Argument(help="The same for the other model.")],
    later: Annotated[
        list[Path] | None, Argument(help="Further checkpoints, in order. Each is compared with RUN_A.")
    ] = None,
    span: Span = "whole",
    tolerance: Annotated[
        float | None, Option(help="The largest Δα to allow. Default: the precision's round-off.")
    ] = None,
    figure: FigureFile = None,
) -> None:
    """Compare runs layer by layer. Exits with 1 if a layer moved, 0 if none did, and 2 on an error."""
    from spectral.regression.comparison import compare_series
    from spectral.report.comparison import describe, describe_series

    folders = [run_a, run_b, *(later or ())]
    names, comparisons = list(map(str, folders)), compare_series(folders, span, tolerance)
    if figure:
        from spectral.report.figures.comparison import draw_comparison, draw_series
        from spectral.report.figures.style import save

        save(draw_series(names, comparisons) if later else draw_comparison(comparisons[0]), figure)
    say(describe_series(names, comparisons) if later else describe(comparisons[0]))
    if any(comparison.moved for comparison in comparisons):
        raise Exit(MOVED_STATUS)


def signals(
    run: GradedRun,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of the table.")] = False,
) -> None:
    """Compare α with eight other signals of a right answer, alone and beyond length and log-probability."""
    from spectral.evidence.format import one_run
    from spectral.evidence.staleness import require_current
    from spectral.findings.answers.signals import compare_signals
    from spectral.report import signals as report

    opened = one_run(run, prefer="problems")
    require_current(opened)
    found = compare_signals(opened)
    say(json.dumps(report.as_json(found), indent=1) if as_json else report.as_text(found))


def predictor(
    run: GradedRun,
    out: Annotated[Path, Option(help="The JSON file to write.")],
    signal: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="For `spectral score`: best, alpha, effective_rank, length, repetition, logprob, "
            "token_entropy, probe, hidden_score or chain_of_embedding.",
        ),
    ] = None,
    with_baseline: Annotated[
        bool, Option("--with-baseline", help="Add length, repetition and log-probability to the signal.")
    ] = False,
) -> None:
    """Fit a calibrated chance of a right answer: from a signal, or from window α for a monitor."""
    from spectral.live.predictor import Predictor
    from spectral.report.predictor import describe_predictor

    with warnings.catch_warnings(record=True) as raised:
        fitted = Predictor.fit(run, signal, with_baseline=with_baseline)
    for warning in raised:
        say(warning.message, err=True)
    fitted.save(out)
    say(describe_predictor(fitted))
    say(f"\nWrote the predictor for {fitted.model} to {out}.")


def export(
    run: Runs,
    out: Annotated[Path, Option(help="The .csv file to write.")],
    responses: Annotated[bool, Option("--responses", help="Add the text of each response.")] = False,
) -> None:
    """Write a run as CSV. A model's run has a row for each task and layer."""
    from spectral.evidence.table import load_table, write_csv

    table = load_table(run, responses=responses)
    write_csv(table, out)
    say(f"{len(table):,} rows and {len(table.columns)} columns in {out}")


def timings(
    results: Annotated[
        list[Path] | None,
        Argument(help="JSON from `pytest benchmarks --benchmark-json`. Default: the shipped."),
    ] = None,
    out: Annotated[Path, Option(help="The folder to write to.")] = Path("reports"),
) -> None:
    """Write overhead.md and performance.md from benchmark results."""
    from spectral.evidence.timings import read_races
    from spectral.report.timings import write_timings

    for path in write_timings(read_races(results or ()), out):
        say(path)
