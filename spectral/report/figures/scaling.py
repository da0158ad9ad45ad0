"""The counterpart of the paper's Figure 4."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from matplotlib.axes import Axes

from spectral.findings.phase.scaling import Ladder, ladder, matched_ladder
from spectral.harness.subjects import Catalog, Unmeasured, each_ladder
from spectral.models.registry import MODELS
from spectral.printed import paper
from spectral.report.figures.intervals import legend_above, with_errors
from spectral.report.figures.style import CONTROLLED, MEASURED, PRINTED, Drawn, canvas


def draw(catalog: Catalog) -> Iterator[Drawn]:
    families = []
    for family in each_ladder(catalog):
        with suppress(Unmeasured):
            families.append({model.name: run for model, run in family.runs("phase").items()})
    if not families:
        return
    stated = paper("geometry")["scaling"]
    figure, panels = canvas(len(families), width=6.5 if len(families) == 1 else 5, height=3.8)
    for panel, runs in zip(panels, families, strict=True):
        sizes = np.array([MODELS[key].billions for key in runs])
        _points_and_line(panel, sizes, ladder(runs), MEASURED, "measured")
        _points_and_line(panel, sizes, matched_ladder(runs), CONTROLLED, "controlled")
        printed = stated["slope"] * np.log(sizes) + stated["intercept"]
        panel.plot(sizes, printed, "--", color=PRINTED, label="printed, for Qwen")
        panel.axhline(0, color="black", linewidth=0.7)
        panel.set(xscale="log", xlabel="parameters, billions", ylabel="Δα", title=MODELS[min(runs)].family)
        panel.set_xticks(sizes, [f"{size:g}" for size in sizes])
        panel.minorticks_off()
    legend_above(figure, panels)
    caption = (
        "Δα against model size, with 95% intervals over task types and least-squares lines (the paper's "
        "Figure 4). Controlled: equal token counts, without the first token or loops."
    )
    yield Drawn("scaling-families", caption, figure)


def _points_and_line(panel: Axes, sizes: np.ndarray, found: Ladder, colour: str, label: str) -> None:
    values, errors = with_errors(list(found.deltas.values()))
    fitted = found.line()
    panel.errorbar(sizes, values, yerr=errors, fmt="o", color=colour, label=label)
    panel.plot(sizes, fitted.slope.value * np.log(sizes) + fitted.intercept, color=colour)
