"""`spectral compare`: has a model's profile moved between two runs?"""

from pathlib import Path
from typing import Annotated

import typer

from spectral.text import printable

MOVED_STATUS = 1


def compare(
    run_a: Annotated[Path, typer.Argument(help="A run, or a folder of runs as `measure --out` writes.")],
    run_b: Annotated[Path, typer.Argument(help="The same for the other model.")],
    span: Annotated[str, typer.Option(help="whole, prompt, response or any other stored span.")] = "whole",
    tolerance: Annotated[
        float | None, typer.Option(help="The largest Δα to allow. Default: the precision's round-off.")
    ] = None,
    figure: Annotated[Path | None, typer.Option(help="Also draw it: a .png, .svg or .pdf file.")] = None,
) -> None:
    """Compare two runs layer by layer. Exits with 1 if a layer moved, 0 if none did, and 2 on an error."""
    from spectral.regression.comparison import compare_runs
    from spectral.regression.wording import describe

    comparison = compare_runs(run_a, run_b, span, tolerance)
    if figure:
        from spectral.report.figures.comparison import draw_comparison
        from spectral.report.figures.style import save

        save(draw_comparison(comparison), figure)
    typer.echo(printable(describe(comparison)))
    if comparison.moved:
        raise typer.Exit(MOVED_STATUS)
