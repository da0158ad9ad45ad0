"""A predictor's chance, live: stopping on it, and never showing one that knows nothing."""

import json
import runpy

import pytest
import torch
from commands import ROOT, invoke
from monitored import left_padded
from tiny import tiny_model

import spectral
from spectral.live.calibration import Area
from spectral.live.predictor import Stage
from spectral.models.loading import fingerprint

EXAMPLES = ROOT / "examples"
EXAMPLE = runpy.run_path(str(EXAMPLES / "stop_early.py"))
QUESTION = "What is the sum of 12 and 30, and why?"


def predictor_of(*, centre=0.0, weight=0.0, intercept=0.0, informative=True):
    """For `tiny_model()`, with one checkpoint, after 8 tokens."""
    area = 0.9 if informative else 0.5
    stage = Stage(
        tokens=8,
        centre=[centre] * 3,
        weights=[weight] * 3,
        intercept=intercept,
        problems=400,
        accuracy=0.5,
        unanswered=1,
        auc=Area(value=area, low=area - 0.05, high=area + 0.05),
        baselines={},
        brier=0.1 if informative else 0.26,
        calibration_error=0,
    )
    known = {"fingerprint": fingerprint(tiny_model()), "precision": "float32", "format": "plain"}
    return spectral.Predictor(model="tiny", window=10, layers=3, stages=[stage], **known)


def test_only_the_sequence_whose_chance_is_low_stops():
    model, inputs = tiny_model(), left_padded(12, 10)
    options = {"min_new_tokens": 20, "max_new_tokens": 20}
    with spectral.Monitor(model) as monitor:
        whole = model.generate(**inputs, **options)
    means = monitor.alpha[..., 12:20].mean((1, 2))
    low, high = means.argsort().tolist()
    with spectral.Monitor(model, predictor=predictor_of(centre=float(means.mean()), weight=1.0)) as monitor:
        stopped = model.generate(**inputs, **options, stopping_criteria=[EXAMPLE["LowChance"](monitor, 0.5)])
    # The ninth token is chosen in the pass that feeds the eighth.
    assert torch.equal(stopped[low, :21], whole[low, :21]) and not stopped[low, 21:].any()
    assert torch.equal(stopped[high], whole[high])
    assert monitor.chance[low] < 0.5 < monitor.chance[high] and monitor.declined == ["", ""]


@pytest.mark.parametrize(
    ("informative", "ending"),
    [(True, "Stopped at token 9; chance 5%."), (False, "no better than the base rate")],
)
def test_the_example_stops_only_on_a_chance_that_means_something(
    informative, ending, tiny_folder, tmp_path, capsys
):
    predictor_of(intercept=-3, informative=informative).save(tmp_path / "p.json")
    EXAMPLE["main"](str(tiny_folder), str(tmp_path / "p.json"), QUESTION)
    assert ending in capsys.readouterr().out.splitlines()[-1]


@pytest.mark.parametrize(
    ("informative", "tokens", "note"),
    [(True, 10, "right: 5%"), (True, 4, "no checkpoint"), (False, 10, "no better than the base rate")],
)
def test_watch_gives_a_chance_or_the_reason_for_none(informative, tokens, note, tiny_folder, tmp_path):
    predictor_of(intercept=-3, informative=informative).save(tmp_path / "p.json")
    options = ["--predictor", tmp_path / "p.json", "--max-new-tokens", tokens, "--data", tmp_path / "t.json"]
    result = invoke("watch", tiny_folder, QUESTION, "--device=cpu", *options)
    saved = json.loads((tmp_path / "t.json").read_text())
    assert note in result.stderr
    assert (
        (saved["chance"] is None) == (saved["declined"] is not None) == ("Chance that" not in result.stderr)
    )
