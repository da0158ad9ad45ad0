from types import SimpleNamespace

import numpy as np
import pytest
from planted_dynamics import PROMPT, dynamics_run, text
from synthetic import subject_of

from spectral.report.figures import cascade, punctuation

pytestmark = pytest.mark.filterwarnings("error")


def drawn(*models):
    catalog = SimpleNamespace(models=[*models, subject_of("qwen7b")])
    return {d.name: d.figure for module in (cascade, punctuation) for d in module.draw(catalog)}


def model(key, count, layers, tokens):
    rng = np.random.default_rng(0)
    pieces = [text(rng, tokens) for _ in range(count)]
    return subject_of(key, dynamics=dynamics_run(rng.normal(size=(count, layers, PROMPT + tokens)), pieces))


def test_nothing_is_drawn_without_evidence():
    assert not drawn()


def test_every_model_has_a_panel_and_the_example_is_a_chat_models():
    figures = drawn(model("pythia1b", 5, 16, 80), model("smolit135m", 5, 6, 80), model("tiny", 1, 1, 3))
    for name in ("cascade-distance", "punctuation-boundaries"):
        figures[name].draw_without_rendering()
        assert [panel.get_title() for panel in figures[name].axes] == ["pythia1b", "smolit135m", "tiny"]
    assert figures["punctuation-factual"].get_suptitle().startswith("smolit135m: task-")
