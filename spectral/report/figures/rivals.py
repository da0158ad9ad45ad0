"""The AUC of α for a right answer, beside those of simpler signals."""

from collections.abc import Iterator

from spectral.findings.answers.correctness import why_guessing
from spectral.findings.answers.features import NAMES
from spectral.findings.answers.problems import before_answer
from spectral.findings.answers.signals import against_rivals
from spectral.harness.subjects import Catalog, with_evidence
from spectral.harness.wording import name_of
from spectral.report.figures.forest import forest, legend_above, tall_canvas
from spectral.report.figures.style import Drawn


def draw(catalog: Catalog) -> Iterator[Drawn]:
    """A group of lines for each run that beats guessing, the largest first."""
    runs = with_evidence(catalog.models, "problems")
    graded = {name_of(model.key): before_answer(run) for model, run in runs.items() if not why_guessing(run)}
    able = sorted(
        (name for name in graded if not graded[name].obstacle), key=lambda name: -graded[name].rarer
    )
    if not able:
        return
    areas = {name: against_rivals(graded[name])[0] for name in able}
    series = {
        label: {name: own[key] for name, own in areas.items() if key in own} for key, label in NAMES.items()
    }
    figure, (panel,) = tall_canvas(2 * len(able))
    forest(panel, able, {label: own for label, own in series.items() if own}, null=0.5)
    panel.set_xlabel("AUC for a right answer, from the tokens before it")
    legend_above(figure, [panel])
    yield Drawn("correctness", "Bars are 95% intervals, and the line marks chance.", figure)
