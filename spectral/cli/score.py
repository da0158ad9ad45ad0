"""`spectral score`: the chance that each response in a file is right."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from spectral.cli import options
from spectral.errors import SpectralError
from spectral.models.settings import TASK_OPTIONS, Settings


@options.with_settings(*options.MACHINE, "precision", "format", "tasks", "encoding", *TASK_OPTIONS)
def score(
    model: options.ModelName,
    settings: Settings,
    predictor: Annotated[Path, typer.Option(help="A file from `spectral predictor --signal`.")],
    out: Annotated[Path, typer.Option(help="The .csv file to write.")],
) -> None:
    """Give the chance that each response in --tasks is right. The file needs no answers."""
    import pandas as pd

    from spectral.evidence.table import require_csv, write_csv
    from spectral.live.predictor import Predictor
    from spectral.models.opening import open_model
    from spectral.models.source import locate

    require_csv(out)
    if out.resolve() in (path.resolve() for path in settings.tasks):
        raise SpectralError(f"{out} is the task file. Give another --out.")
    fitted = Predictor.load(predictor)
    fitted.require_signal()
    if settings.format not in (None, fitted.format):
        raise SpectralError(
            f"The predictor was fitted on {fitted.format} prompts, not {settings.format} ones."
        )
    precision = settings.precision or fitted.precision
    settings = replace(settings, format=fitted.format, precision=precision, unique_ids=False)
    if settings.own_tasks is None:
        raise SpectralError("Name the file of prompts and responses with --tasks.")
    options.say(settings.own_tasks.describe(), err=True)
    if all(task.response is None for task in settings.own_tasks.suite.tasks):
        raise SpectralError("No task has a response. If a column holds them, give --column response=COLUMN.")
    tasks = [replace(task, response=task.response or "") for task in settings.own_tasks.suite.tasks]
    loaded = open_model(locate(model), settings)
    chances = fitted.score_tasks(
        loaded.network, loaded.tokenizer, tasks, batch_size=settings.batch_size, shown=True, owned=True
    )
    columns = {name: [getattr(task, name) for task in tasks] for name in ("id", "prompt", "response")}
    write_csv(pd.DataFrame(columns | {"chance": chances}), out)
    options.say(f"{len(tasks):,} chances in {out}, with a mean of {chances.mean():.2f}")
