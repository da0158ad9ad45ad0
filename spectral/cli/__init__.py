"""The `spectral` command. Each subcommand imports what it needs when it runs, so `--help` answers at once."""

import sys

import typer

from spectral.cli import analyse, corpus, measure, score, watch
from spectral.cli.options import say
from spectral.errors import SpectralError

ERROR_STATUS = 2

app = typer.Typer(
    help="Spectra of LLM hidden states and of corpora.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (
    *(measure.measure, measure.refresh, measure.twin, measure.ship, measure.models),
    *(analyse.contrast, analyse.compare, analyse.signals, analyse.predictor, analyse.export, analyse.timings),
    *(score.score, watch.watch, corpus.corpus),
):
    app.command()(_command)


def main() -> None:
    """Runs the command, and reports bad input in one line."""
    try:
        app(prog_name="spectral")
    except SpectralError as error:
        say(f"spectral: {error}", err=True)
        sys.exit(ERROR_STATUS)
