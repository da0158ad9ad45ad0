"""The `spectral` command. Each subcommand imports what it needs when it runs, so `--help` answers at once."""

import sys
from importlib import import_module

import typer

from spectral.errors import SpectralError
from spectral.text import printable

_COMMANDS = ("measure", "watch", "corpus", "predictor", "compare", "export", "models", "ship", "timings")
ERROR_STATUS = 2

app = typer.Typer(
    help="Spectra of LLM hidden states and of corpora.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _name in _COMMANDS:
    app.command(_name)(getattr(import_module(f"spectral.cli.{_name}"), _name))


def main() -> None:
    try:
        app(prog_name="spectral")
    except SpectralError as error:
        print(f"spectral: {printable(str(error))}", file=sys.stderr)
        sys.exit(ERROR_STATUS)
