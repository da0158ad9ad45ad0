"""The `spectral` command. Each subcommand imports what it needs when it runs, so `--help` answers at once."""

import sys
from importlib import import_module
from pkgutil import iter_modules

import typer

from spectral.errors import SpectralError
from spectral.text import printable

ERROR_STATUS = 2

app = typer.Typer(
    help="Spectra of LLM hidden states and of corpora.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
# Each module here is the command of its name, but for the options that they share.
for _name in sorted({module.name for module in iter_modules(__path__)} - {"options"}):
    app.command(_name)(getattr(import_module(f"spectral.cli.{_name}"), _name))


def main() -> None:
    """Runs the command, and reports bad input in one line."""
    try:
        app(prog_name="spectral")
    except SpectralError as error:
        print(f"spectral: {printable(str(error))}", file=sys.stderr)
        sys.exit(ERROR_STATUS)
