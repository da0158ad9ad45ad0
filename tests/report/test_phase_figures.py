import io
import math
from importlib import import_module
from types import SimpleNamespace

import pytest
from planted_phase import in_reasoning, model
from synthetic import subject_of

from spectral.harness.subjects import joined
from spectral.report.figures import compression
from spectral.report.figures.style import PRINTED

FIGURES = {"compression": 2, "reversal": 2, "taxonomy": 1, "scaling": 1, "fit": 1, "profiles": 1}
KEYS = ("pythia160m", "pythia410m", "pythia1b", r"my-$\model$")


def draw(finding, models):
    catalog = SimpleNamespace(models=models, pairs=[joined(models[-2:])])
    return list(import_module(f"spectral.report.figures.{finding}").draw(catalog))


@pytest.mark.parametrize("finding", FIGURES)
def test_nothing_is_drawn_without_evidence(finding):
    assert draw(finding, [subject_of(key) for key in KEYS]) == []


@pytest.mark.parametrize("finding", FIGURES)
def test_figures_render_with_degenerate_runs_among_the_rest(finding):
    options = [{"keep": slice(1), "layers": 1}, {"effect": lambda span: math.nan}, {}, {"layers": 3}]
    drawn = draw(finding, [model(key, **each) for key, each in zip(KEYS, options, strict=True)])
    assert [each.name.partition("-")[0] for each in drawn] == [finding] * FIGURES[finding]
    for each in drawn:
        each.figure.savefig(io.BytesIO(), format="png", dpi=30)


def test_measured_and_printed_values_are_drawn_apart():
    catalog = SimpleNamespace(
        models=[model("smol135m", in_reasoning(0.2)), model("qwen7b", in_reasoning(-0.3))]
    )
    panel = next(compression.draw(catalog)).figure.axes[0]
    assert panel.containers[0].lines[0].get_xdata() == pytest.approx([0.2, -0.3])
    (printed,) = (line for line in panel.lines if line.get_color() == PRINTED)
    assert printed.get_xydata().tolist() == [[-0.464, 1]]
