"""`spectral predictor`: fit a correctness predictor on a run, and show how far it can be trusted."""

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

    fitted = Predictor.fit(run)
    fitted.save(out)
    names = list(fitted.stages[-1].baselines)
    areas = [
        [stage.tokens, shown(stage.auc)]
        + [shown(stage.baselines[name]) if name in stage.baselines else "" for name in names]
        for stage in fitted.stages
    ]
    scores = [
        [
            s.tokens,
            s.problems,
            s.accuracy,
            s.unanswered,
            s.brier,
            s.accuracy * (1 - s.accuracy),
            s.calibration_error,
        ]
        for s in fitted.stages
    ]
    headers = ["tokens", "problems", "right", "unanswered", "Brier", "base-rate Brier", "calibration error"]
    typer.echo("Cross-validated AUC (95% interval) of α, and of what is known without it:\n")
    typer.echo(tabulate(areas, ["tokens", "α", *names]))
    typer.echo("\nThe chance from α, on held-out problems:\n")
    typer.echo(tabulate(scores, headers, floatfmt=".3f"))
    typer.echo(printable(f"\nWrote the predictor for {fitted.model} to {out}."))
