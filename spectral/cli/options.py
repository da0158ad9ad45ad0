"""What several commands share: arguments, options and printing."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any

import typer

from spectral.models.settings import OPTIONS, Settings
from spectral.text import printable

Command = Callable[..., None]
ModelName = Annotated[str, typer.Argument(metavar="MODEL", help="A registry key, a hub id or a folder.")]
FigureFile = Annotated[Path | None, typer.Option(help="Also draw it: a .png, .svg or .pdf file.")]
MACHINE = ("device", "device_map", "batch_size", "trust_remote_code")
"""The settings that say how a model runs here, and decide no number."""


def say(text: object, *, err: bool = False) -> None:
    """Prints a result, with any control characters spelled out."""
    typer.echo(printable(str(text)), err=err)


def with_settings(*names: str) -> Callable[[Command], Command]:
    """Give a command an option for each setting named. It receives them as its parameter `settings`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**given: Any) -> None:
            settings = Settings.from_options({name: given.pop(name) for name in names})
            command(**given, settings=settings)

        own = [one for one in inspect.signature(command).parameters.values() if one.name != "settings"]
        parameters = [*own, *map(_parameter, names)]
        # Typer reads a command's options from these two.
        vars(run)["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {one.name: one.annotation for one in parameters}
        return run

    return decorate


def _parameter(name: str) -> inspect.Parameter:
    option = OPTIONS[name]
    kind = GenericAlias(list, option.kind) if option.repeatable else option.kind
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=typer.Option(None, f"--{option.flag}", help=option.help, metavar=option.metavar),
        annotation=kind | None,
    )
