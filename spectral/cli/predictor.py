"""`spectral predictor`: fit a correctness predictor on a run, and show how far it can be trusted."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

from spectral.text import printable


def predictor(
    run: Annotated[Path, typer.Argument(help="A run with graded answers, from `spectral measure`.")],
    out: Annotated[Path, typer.Option(help="The JSON file to write.")],
) -> None:
    """Fit a calibrated chance of a right answer, for `Monitor` and `spectral watch`."""
    from spectral.live.predictor import Predictor
    from spectral.report.predictor import describe_predictor

    with warnings.catch_warnings(record=True) as raised:
        fitted = Predictor.fit(run)
    for warning in raised:
        typer.echo(printable(str(warning.message)), err=True)
    fitted.save(out)
    typer.echo(describe_predictor(fitted))
    typer.echo(printable(f"\nWrote the predictor for {fitted.model} to {out}."))
