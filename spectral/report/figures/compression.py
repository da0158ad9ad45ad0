"""The counterparts of the paper's Figures 1 and 11."""

from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.colors import CenteredNorm

from spectral.evidence.format import Run
from spectral.findings.phase.compression import Span, delta, matched_delta
from spectral.findings.phase.layer_groups import each_layer
from spectral.findings.phase.task_types import contrast
from spectral.harness.subjects import Catalog, Subject, with_evidence
from spectral.printed import paper
from spectral.report.figures.intervals import forest, legend_above, tall_canvas
from spectral.report.figures.style import Drawn, literal

_PANELS: tuple[tuple[Span, str, str], ...] = (
    ("whole", "whole sequence", "delta"),
    ("response", "response alone", "response_delta"),
)


def draw(catalog: Catalog) -> Iterator[Drawn]:
    if runs := with_evidence(catalog.models, "phase"):
        yield _across_models(runs)
        yield _across_layers(runs)


def _across_models(runs: Mapping[Subject, Run]) -> Drawn:
    table = paper("geometry")["table2"]
    figure, panels = tall_canvas(len(runs), len(_PANELS))
    for panel, (span, title, column) in zip(panels, _PANELS, strict=True):
        series = {
            "measured": {model.key: delta(run, span) for model, run in runs.items()},
            "controlled": {model.key: matched_delta(run, span) for model, run in runs.items()},
        }
        forest(panel, series, {model.key: table[model.name][column] for model in runs if model.name in table})
        panel.set(title=title, xlabel="Δα, reasoning less factual")
    panels[1].tick_params(labelleft=False)
    legend_above(figure, panels)
    caption = (
        "Δα with 95% intervals over task types (the paper's Figure 1). Controlled: equal token counts, "
        "without the first token or loops."
    )
    return Drawn("compression-models", caption, figure)


def _across_layers(runs: Mapping[Subject, Run]) -> Drawn:
    deltas = [np.array([contrast(layer).value for layer in each_layer(run)]) for run in runs.values()]
    scale = CenteredNorm(halfrange=np.fmax.reduce(np.abs(np.concatenate(deltas)), initial=0.05))
    figure, (panel,) = tall_canvas(len(runs))
    for at, values in enumerate(deltas):
        edges = np.linspace(0, 1, len(values) + 1)
        mesh = panel.pcolormesh(edges, [at - 0.45, at + 0.45], values[None], cmap="RdBu_r", norm=scale)
    panel.set_yticks(range(len(runs)), [literal(model.key) for model in runs])
    panel.set(xlabel="layer, as a share of the model's depth", ylim=(len(runs) - 0.5, -0.5))
    figure.colorbar(mesh, label="Δα")
    caption = (
        "Δα of the whole sequence at each layer (the paper's Figure 11). Blue is a lower α in reasoning."
    )
    return Drawn("compression-layers", caption, figure)
