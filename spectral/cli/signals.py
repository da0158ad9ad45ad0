"""`spectral signals`: what predicts a right answer in a run."""

import json
from pathlib import Path
from typing import Annotated

import typer

from spectral.text import printable


def signals(
    run: Annotated[Path, typer.Argument(help="A run with graded answers, from `spectral measure`.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the table.")] = False,
) -> None:
    """Compare α with seven other signals of a right answer, alone and beyond length and log-probability."""
    from spectral.evidence.format import one_run
    from spectral.evidence.staleness import require_current
    from spectral.findings.answers.signals import compare_signals
    from spectral.report import signals as report

    opened = one_run(run, prefer="problems")
    require_current(opened)
    found = compare_signals(opened)
    typer.echo(json.dumps(report.as_json(found), indent=1) if as_json else printable(report.as_text(found)))
