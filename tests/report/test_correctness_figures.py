from types import SimpleNamespace

import numpy as np
import pytest
from planted_problems import problems_run
from synthetic import subject_of

from spectral.findings.answers.correctness import by_layer
from spectral.report.figures.correctness import draw

pytestmark = pytest.mark.filterwarnings("error")


def drawn(**runs):
    catalog = SimpleNamespace(models=[subject_of(key, problems=run) for key, run in runs.items()])
    return {d.name: d.figure for d in draw(catalog)}


def test_a_model_with_one_class_is_not_drawn():
    assert not drawn(pythia2p8b=problems_run(np.random.default_rng(0), correct=np.zeros(200, np.int8)))


def test_measured_and_printed_values_are_drawn_apart():
    rng = np.random.default_rng(0)
    perfect = problems_run(rng, 60, 28, signal=lambda facts: 9 * facts["right"])
    few_answers = problems_run(rng, 60, 1, correct=np.resize([1, 0], 60), parsed=np.resize([True, False], 60))
    figures = drawn(qwen7b=perfect, tiny=few_answers)
    for figure in figures.values():
        figure.draw_without_rendering()
    _, measured, printed = figures["correctness-layers"].axes[0].lines
    np.testing.assert_array_equal(measured.get_ydata(), by_layer(perfect).aucs)
    assert printed.get_xydata().tolist() == [[23, 0.999]]
    best = figures["correctness-phases"].axes[0]
    labels = [label.get_text() for label in best.get_yticklabels()]
    assert labels == ["qwen7b", "tiny", "qwen3b", "deepseek1p5b", "phi2", "qwenit3b"]
    assert np.isfinite(best.lines[0].get_xdata().astype(float)).tolist() == [True] * 2 + [False] * 4
