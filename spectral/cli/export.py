"""`spectral export`: a run as CSV."""

from pathlib import Path
from typing import Annotated

import typer

from spectral.text import printable


def export(
    run: Annotated[Path, typer.Argument(help="A model's or a corpus's run, or a folder of runs.")],
    out: Annotated[Path, typer.Option(help="The .csv file to write.")],
    responses: Annotated[bool, typer.Option("--responses", help="Add the text of each response.")] = False,
) -> None:
    """Write a run as CSV. A model's run has a row for each task and layer."""
    from spectral.evidence.table import load_table, write_csv

    table = load_table(run, responses=responses)
    write_csv(table, out)
    typer.echo(printable(f"{len(table):,} rows and {len(table.columns)} columns in {out}"))
