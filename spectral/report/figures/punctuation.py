"""Punctuation's figures: |∇α| around step boundaries, and a factual trajectory (G Figure 6)."""

from collections.abc import Iterator

import numpy as np

from spectral.findings.dynamics.punctuation import around_boundaries
from spectral.harness.subjects import Catalog, with_evidence
from spectral.report.figures.style import MEASURED, Drawn, literal, small_multiples
from spectral.report.figures.trajectory import SHADE, example

_LAGS = np.arange(-8, 17)


def draw(catalog: Catalog) -> Iterator[Drawn]:
    runs = with_evidence(catalog.models, "dynamics")
    if not runs:
        return
    figure, panels = small_multiples(len(runs))
    for panel, (model, run) in zip(panels, runs.items(), strict=True):
        for lag in (0, run.protocol.window):
            panel.axvspan(lag - 0.5, lag + 0.5, color=SHADE)
        panel.axhline(1, color="black", linewidth=0.6)
        panel.plot(_LAGS, around_boundaries(run, _LAGS), "o-", color=MEASURED, markersize=3)
        panel.set(title=literal(model.key), xlabel="tokens after a boundary", ylabel="|∇α| over its mean")
    for panel in panels[1:]:
        panel.sharey(panels[0])
    panels[0].autoscale()
    yield Drawn(
        "punctuation-boundaries",
        "|∇α| around the step boundaries of the reasoning generations, as a multiple of each generation's "
        "mean. The bands are where a boundary's first token enters the window, and where it leaves.",
        figure,
    )
    yield from example("punctuation-reasoning", runs, "reasoning", rank=1)
    yield from example("punctuation-factual", runs, "factual")
