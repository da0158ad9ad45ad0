"""`spectral twin`: the control that shows whether an effect is in the text or in what the model learnt."""

from typing import Annotated

import typer

from spectral.cli import options
from spectral.models.settings import Settings
from spectral.text import printable


@options.with_settings(*options.MACHINE)
def twin(
    run: Annotated[str, typer.Argument(help="A run, a folder of runs, or a key from `spectral models`.")],
    settings: Settings,
    seed: Annotated[int, typer.Option(min=0, help="Of the random weights.")] = 0,
    model: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="The model, if it was a folder.")
    ] = None,
) -> None:
    """Read a run's transcripts through its model's untrained twin. `spectral contrast` then uses it."""
    from spectral.evidence.index import folders_named, own_run
    from spectral.models.source import locate
    from spectral.recording.transcripts import Reopener, model_of

    models = Reopener()
    for folder in folders_named(run):
        own = own_run(folder)
        opened = models.open(*model_of(own, locate(model) if model else None, settings), twin=seed)
        from spectral.recording.twin import record_twin

        recorded = record_twin(own, opened)
        typer.echo(
            printable(f"The untrained twin (a control, seed {seed}) of {own.path} is in {recorded.path}.")
        )
