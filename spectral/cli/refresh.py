"""`spectral refresh`: bring stale runs up to date, with no generating."""

from typing import Annotated

import typer

from spectral.cli import options
from spectral.cli.options import ModelFolder, StoredRuns
from spectral.errors import SpectralError
from spectral.models.settings import Settings
from spectral.text import printable


@options.with_settings(*options.MACHINE, *options.TASK_FILE)
def refresh(
    run: StoredRuns,
    settings: Settings,
    everything: Annotated[
        bool, typer.Option("--all", help="Read every transcript, and add all the arrays that the run lacks.")
    ] = False,
    model: ModelFolder = None,
) -> None:
    """Regrade a run and read its stored transcripts again, in place. Repeat the command to resume it."""
    from spectral.evidence.editing import for_each_run, own_run
    from spectral.evidence.format import Run
    from spectral.evidence.spans import SPANS
    from spectral.evidence.staleness import staleness
    from spectral.models.source import locate
    from spectral.recording.reopening import Reopener, model_of, suite_of

    models, folder = Reopener(), locate(model) if model else None

    def refresh_one(old: Run) -> None:
        if not (everything or staleness(old.manifest)):
            typer.echo(printable(f"{old.path} is current."))
            return
        if old.protocol.twin is not None:
            raise SpectralError(
                f"{old.path} is a twin, which is not refreshed. Delete it, and run `spectral twin`."
            )
        suite, before = suite_of(old, settings), old["correct"]
        opened = models.open(*model_of(old, folder, settings))
        from spectral.recording.refresh import refresh as refreshed

        new = refreshed(own_run(old), opened, suite, SPANS if everything else None)
        changed = int((new["correct"] != before).sum())
        typer.echo(printable(f"{new.path} is refreshed: {changed} of {len(before)} labels changed."))

    for_each_run(run, refresh_one)
