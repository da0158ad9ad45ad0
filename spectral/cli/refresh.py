"""`spectral refresh`: bring stale runs up to date, with no generating."""

from typing import Annotated

import typer

from spectral.cli import options
from spectral.errors import SpectralError
from spectral.models.settings import Settings
from spectral.text import printable


@options.with_settings(*options.MACHINE, *options.TASK_FILE)
def refresh(
    run: Annotated[str, typer.Argument(help="A run, a folder of runs, or a key from `spectral models`.")],
    settings: Settings,
    everything: Annotated[
        bool, typer.Option("--all", help="Read every transcript, and add all the arrays that the run lacks.")
    ] = False,
    model: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="The model, if it was a folder.")
    ] = None,
) -> None:
    """Regrade a run and read its stored transcripts again, in place. Repeat the command to resume it."""
    from spectral.evidence.format import open_run
    from spectral.evidence.index import folders_named, own_run
    from spectral.evidence.spans import SPANS
    from spectral.evidence.staleness import staleness
    from spectral.models.source import locate
    from spectral.recording.transcripts import Reopener, model_of, suite_of

    models, failures = Reopener(), []
    for folder in folders_named(run):
        try:
            old = open_run(folder)
            if not (everything or staleness(old.manifest)):
                typer.echo(printable(f"{folder} is current."))
                continue
            suite = suite_of(old, settings)
            opened = models.open(*model_of(old, locate(model) if model else None, settings))
            from spectral.recording.refresh import refresh as refreshed

            before = old["correct"]
            new = refreshed(own_run(folder), opened, suite, SPANS if everything else None)
            changed = int((new["correct"] != before).sum())
            typer.echo(printable(f"{new.path} is refreshed: {changed} of {len(before)} labels changed."))
        except SpectralError as error:
            failures.append(str(error))
    if failures:
        raise SpectralError("\n".join(failures))
