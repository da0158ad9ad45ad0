"""The counterpart of the paper's Figure 10."""

from collections.abc import Iterator

from spectral.findings.phase.layer_groups import each_layer
from spectral.findings.phase.task_types import level
from spectral.harness.subjects import Catalog, with_evidence
from spectral.printed import paper
from spectral.report.figures.intervals import band, legend_above
from spectral.report.figures.style import CONTROLLED, MEASURED, PRINTED, Drawn, canvas, literal


def draw(catalog: Catalog) -> Iterator[Drawn]:
    runs = with_evidence(catalog.models, "phase")
    if not runs:
        return
    figure, panels = canvas(len(runs), columns=4, width=5.5 if len(runs) == 1 else 2.9, height=2.6)
    for panel, (model, run) in zip(panels, runs.items(), strict=True):
        band(panel, [level(layer) for layer in each_layer(run)], MEASURED, "measured")
        band(panel, [level(layer) for layer in each_layer(run, "whole_tail")], CONTROLLED, "first token out")
        panel.set_ylabel("α")
        panel.set_title(literal(model.key), loc="left", fontsize="medium")
        if model.spec and (shape := paper("geometry")["profiles"].get(model.spec.family)):
            panel.set_title(f"printed: {shape}", loc="right", fontsize="small", color=PRINTED)
    legend_above(figure, panels)
    caption = "α of the whole sequence by layer, with 95% intervals over task types (the paper's Figure 10)."
    yield Drawn("profiles-layers", caption, figure)
