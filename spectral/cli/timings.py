"""`spectral timings`: the speed reports."""

from pathlib import Path
from typing import Annotated

import typer


def timings(
    results: Annotated[
        list[Path] | None,
        typer.Argument(help="JSON from `pytest benchmarks --benchmark-json`. Default: the shipped."),
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("reports"),
) -> None:
    """Write overhead.md and performance.md from benchmark results."""
    from spectral.evidence.timings import read_races
    from spectral.report.timings import write_timings

    for path in write_timings(read_races(results or ()), out):
        typer.echo(path)
