"""The counterpart of the paper's Figure 3."""

from collections.abc import Iterator

from spectral.findings.phase.taxonomy import matched_shift, shift
from spectral.harness.subjects import Catalog, with_evidence
from spectral.printed import paper
from spectral.report.figures.intervals import forest, legend_above, tall_canvas
from spectral.report.figures.style import Drawn


def draw(catalog: Catalog) -> Iterator[Drawn]:
    runs = with_evidence(catalog.models, "phase")
    if not runs:
        return
    table, threshold = paper("geometry")["table7"], paper("geometry")["taxonomy"]["threshold"]
    labels = {model: f"{model.key} ({run.manifest.details.get('norm')})" for model, run in runs.items()}
    series = {
        "measured": {labels[model]: shift(run) for model, run in runs.items()},
        "controlled": {labels[model]: matched_shift(run) for model, run in runs.items()},
    }
    figure, (panel,) = tall_canvas(len(runs))
    forest(
        panel, series, {labels[model]: table[model.name]["shift"] for model in runs if model.name in table}
    )
    panel.axvspan(-threshold, threshold, color="#f0f0f0", zorder=0)
    panel.set_xlabel("← expansion      response α less prompt α      compression →")
    legend_above(figure, [panel])
    caption = (
        "The shift from prompt to response, with 95% intervals over task types (the paper's Figure 3). "
        "The shaded band is equilibrium. Controlled: equally long spans, without the first token or loops."
    )
    yield Drawn("taxonomy-shifts", caption, figure)
