"""`spectral contrast`: do two groups of a run's tasks differ in α?"""

import json
from pathlib import Path
from typing import Annotated

import typer

from spectral.text import printable


def contrast(
    run: Annotated[
        Path, typer.Argument(help="A model's run, or a folder of runs as `measure --out` writes.")
    ],
    by: Annotated[str, typer.Option(help="category, kind, correct, parsed or cut_off.")] = "category",
    groups: Annotated[
        tuple[str, str] | None, typer.Option(metavar="A B", help="Two of the groups: A less B is given.")
    ] = None,
    span: Annotated[str, typer.Option(help="whole, prompt, response or any other stored span.")] = "whole",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with each layer too.")] = False,
    figure: Annotated[Path | None, typer.Option(help="Draw it by layer: a .png, .svg or .pdf file.")] = None,
) -> None:
    """Do two groups differ in α? As they are, at equal length and repetition, and beyond the twin."""
    from spectral.evidence.arrays import follows_the_answer
    from spectral.evidence.format import one_run
    from spectral.evidence.staleness import require_current
    from spectral.evidence.twins import twin_of
    from spectral.findings.phase.contrast import contrast_alpha, two_groups
    from spectral.report.contrast import contrast_json, contrast_text

    chosen = one_run(run, prefer="texts")
    require_current(chosen, labels=by in ("correct", "parsed") or follows_the_answer(span))
    subject, suite = chosen.manifest.subject, chosen.manifest.suite
    pair, twin = two_groups(chosen, by, groups, span), twin_of(chosen)
    overall = contrast_alpha(pair, twin)
    layers = range(pair.alpha.shape[1]) if figure or as_json else ()
    by_layer = [contrast_alpha(pair, twin, layer) for layer in layers]
    if figure:
        from spectral.report.figures.contrast import draw_contrast
        from spectral.report.figures.style import save

        save(draw_contrast(pair, by_layer, f"{subject}, span {span}"), figure)
    if as_json:
        content = {"subject": subject, "suite": suite, "by": by} | contrast_json(pair, overall, by_layer)
        typer.echo(json.dumps(content, indent=1, allow_nan=False))
    else:
        title = f"{subject} {suite}: α of the span {span}, averaged over layers, by {by}"
        typer.echo(printable(f"{title}\n\n{contrast_text(pair, overall)}"))
