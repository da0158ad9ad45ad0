"""`spectral predictor`: fit a correctness predictor on a run, and show how far it can be trusted."""

import warnings
from pathlib import Path
from typing import Annotated

import typer


def predictor(
    run: Annotated[Path, typer.Argument(help="A run with graded answers, from `spectral measure`.")],
    out: Annotated[Path, typer.Option(help="The JSON file to write.")],
) -> None:
    """Fit a calibrated chance of a right answer, for `Monitor` and `spectral watch`."""
    from tabulate import tabulate

    from spectral.live.calibration import Area
    from spectral.live.predictor import Predictor
    from spectral.text import printable

    def shown(area: Area) -> str:
        return f"{area.value:.2f} ({area.low:.2f}-{area.high:.2f})"

    with warnings.catch_warnings(record=True) as raised:
        fitted = Predictor.fit(run)
    for warning in raised:
        typer.echo(printable(str(warning.message)), err=True)
    fitted.save(out)
    names = list(fitted.stages[-1].baselines)
    areas = [
        [stage.tokens, shown(stage.auc)]
        + [shown(stage.baselines[name]) if name in stage.baselines else "" for name in names]
        for stage in fitted.stages
    ]
    scores = [
        {
            "tokens": stage.tokens,
            "problems": stage.problems,
            "right": stage.accuracy,
            "unanswered": stage.unanswered,
            "Brier": stage.brier,
            "base-rate Brier": stage.base_brier,
            "calibration error": stage.calibration_error,
            "gives a chance": "yes" if stage.informative else "no",
        }
        for stage in fitted.stages
    ]
    typer.echo("Cross-validated AUC (95% interval) of α, and of what is known without it:\n")
    typer.echo(tabulate(areas, ["tokens", "α", *names]))
    typer.echo("\nThe chance from α, on held-out problems:\n")
    typer.echo(tabulate(scores, "keys", floatfmt=".3f"))
    if not all(stage.informative for stage in fitted.stages):
        where = "At the checkpoints marked no" if fitted.informative else "At every checkpoint"
        typer.echo(f"\n{where}, α does no better than the base rate, so the predictor gives no chance there.")
    typer.echo(printable(f"\nWrote the predictor for {fitted.model} to {out}."))
