"""Fitting a predictor on a signal: calibrated, and honest about what it chose."""

import numpy as np
import pytest
from planted_problems import problems_run
from synthetic import run_of

from spectral.errors import SpectralError
from spectral.findings.answers.features import ARRAYS, NAMES
from spectral.findings.answers.signals import compare_signals
from spectral.live.calibration import calibration
from spectral.live.predictor import Predictor
from spectral.report.predictor import describe_predictor


def graded(seed, count=300, *, probe=0.0, logit=lambda f: 2 * f["hidden"], **overrides):
    """α follows the label's cause. The probe's states follow the label by `probe`, and the rest are noise."""
    rng = np.random.default_rng(seed)
    run = problems_run(rng, count, 4, logit=logit, signal=lambda f: f["hidden"])
    states = rng.normal(size=(count, 2, 100))
    states[:, 0, :10] += probe * run["correct"][:, None]
    noise = {
        ARRAYS[key]: rng.normal(size=(count, 4))
        for key in ("effective_rank", "hidden_score", "chain_of_embedding", "token_entropy")
    }
    arrays = run.arrays | noise | {"probe_states": states.astype(np.float16)} | overrides
    return run_of(arrays, suite="problems", asked={"sorts": ["amount"], "parts": [], "template": None})


def test_every_listed_signal_is_saved_with_the_auc_that_signals_gives(tmp_path):
    run = graded(0, probe=0.5)
    for row in compare_signals(run).rows:
        fitted = Predictor.fit(run, row.key)
        assert fitted.signal.auc.value == pytest.approx(row.auc.value, abs=1e-6), row.key
        fitted.save(tmp_path / "p.json")
        assert Predictor.load(tmp_path / "p.json") == fitted


@pytest.mark.parametrize(("signal", "with_baseline"), [("alpha", False), ("probe", False), ("probe", True)])
def test_chances_are_calibrated_on_new_problems(signal, with_baseline):
    fitted = Predictor.fit(graded(0, 600, probe=0.5), signal, with_baseline=with_baseline).signal
    fresh = graded(1, 4000, probe=0.5)
    found = calibration(fitted.chances(fresh), fresh["correct"])
    assert found["calibration_error"] < 0.05
    assert found["brier"] == pytest.approx(fitted.brier, abs=0.025) and found["brier"] < 0.22


def test_the_baseline_joins_the_signal_only_when_asked_and_is_always_shown_beside_it():
    run = graded(0, logit=lambda f: 2 * f["length"] + f["confidence"])
    alone, both = (Predictor.fit(run, "alpha", with_baseline=added).signal for added in (False, True))
    assert alone.auc.value < 0.6 and not alone.informative
    assert min(both.auc.value, alone.baselines["together"].value) > 0.8


@pytest.mark.parametrize(("probe", "winner"), [(0.0, "alpha"), (1.0, "probe")])
def test_best_finds_the_planted_signal(probe, winner):
    fitted = Predictor.fit(graded(0, probe=probe), "best")
    assert fitted.signal.signals == (winner,) and fitted.signal.compared == tuple(NAMES)
    assert "the best of 9" in describe_predictor(fitted)


def test_the_best_of_nine_useless_signals_is_not_flattered_by_the_choice():
    runs = [graded(seed, 100, logit=None) for seed in range(8)]
    naive = [max(row.auc.value for row in compare_signals(run).rows) for run in runs]
    fitted = [Predictor.fit(run, "best") for run in runs]
    assert np.mean([one.signal.auc.value for one in fitted]) < 0.55 < np.mean(naive)
    assert "not shown to beat the base rate" in describe_predictor(fitted[0])


def test_a_response_with_no_answer_gets_the_share_right_among_such():
    whole = graded(0)
    silent = np.arange(300) < 50
    run = graded(0, answer_start=np.where(silent, whole["response_length"], whole["answer_start"]))
    fitted = Predictor.fit(run, "alpha").signal
    chances = fitted.chances(run)
    assert fitted.problems == 250
    assert set(chances[silent]) == {run["correct"][silent].mean()} and len(set(chances[~silent])) == 250


def test_best_names_the_signals_that_the_run_lacks():
    said = describe_predictor(Predictor.fit(problems_run(np.random.default_rng(0), layers=2), "best"))
    assert "best of 4" in said and "linear probe" in said.partition("Not compared")[2]


def test_what_cannot_be_fitted_is_refused():
    with pytest.raises(SpectralError, match=r"no signal named 'prob'.*probe.* or best"):
        Predictor.fit(graded(0), "prob")
    with pytest.raises(SpectralError, match="0 right and 300 wrong"):
        Predictor.fit(graded(0, correct=np.zeros(300, np.int8)), "alpha")
    with pytest.raises(SpectralError, match="name one too"):
        Predictor.fit(graded(0), with_baseline=True)
    with pytest.raises(SpectralError, match=r"another grader.*spectral refresh"):
        Predictor.fit(run_of(graded(0).arrays, suite="problems", protocol={"grader": 0}), "alpha")
    with pytest.raises(SpectralError, match=r"no probe_states.*--all"):
        Predictor.fit(problems_run(np.random.default_rng(0)), "probe")
