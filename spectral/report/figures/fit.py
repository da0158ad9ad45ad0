"""Mean R² of the power-law fit, beside the paper's Table 6."""

from collections.abc import Iterator

from spectral.findings.phase.fit import quality
from spectral.harness.subjects import Catalog, with_evidence
from spectral.printed import paper
from spectral.report.figures.intervals import forest, legend_above, tall_canvas
from spectral.report.figures.style import Drawn


def draw(catalog: Catalog) -> Iterator[Drawn]:
    runs = with_evidence(catalog.models, "phase")
    if not runs:
        return
    table, floor = paper("geometry")["table6"], paper("geometry")["fit"]["least_mean_r2"]
    figure, (panel,) = tall_canvas(len(runs))
    printed = {model.key: table[model.name]["mean"] for model in runs if model.name in table}
    forest(panel, {"measured": {model.key: quality(run) for model, run in runs.items()}}, printed, floor)
    panel.set_xlabel("mean R² of ln σₖ on ln k")
    legend_above(figure, [panel])
    caption = f"Mean R² over layers, with 95% intervals over task types. The line is the claimed {floor}."
    yield Drawn("fit-models", caption, figure)
