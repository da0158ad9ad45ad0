import json
import math
import subprocess
import sys

import numpy as np
import pytest
from planted_problems import problems_run
from synthetic import run_of

from spectral.digest import digest
from spectral.errors import SpectralError
from spectral.evidence.spans import CHECKPOINTS, checkpoint_features
from spectral.live.calibration import Area
from spectral.live.predictor import Predictor
from spectral.report.predictor import describe_predictor

LAYERS = 6


def graded(seed, count=400, size=1.0, **overrides):
    truth = {"logit": lambda f: 2 * f["hidden"] - 1, "signal": lambda f: size * f["hidden"]}
    return problems_run(np.random.default_rng(seed), count, LAYERS, **truth, **overrides)


def chances(predictor, run):
    """From steady tracks, whose features at any checkpoint are the run's."""
    return np.array(
        [predictor.chance(np.repeat(row[:, None], 30, 1), 20) for row in run["checkpoints"][:, 0]]
    )


@pytest.fixture(scope="module")
def predictor():
    return Predictor.fit(graded(0))


def test_the_chance_is_calibrated_on_new_problems(predictor):
    fresh = graded(1, 3000)
    given = chances(predictor, fresh)
    for part in np.array_split(np.argsort(given), 4):
        assert given[part].mean() == pytest.approx(fresh["correct"][part].mean(), abs=0.07)
    assert predictor.stages[1].brier == pytest.approx(np.square(given - fresh["correct"]).mean(), abs=0.025)
    assert predictor.stages[1].calibration_error < 0.07


def test_it_carries_its_auc_and_those_of_what_is_known_by_then(predictor):
    prompt, later = predictor.stages[:2]
    assert prompt.auc.low > 0.65
    assert list(prompt.baselines) == ["task type", "prompt length", "together"]
    assert later.baselines["log-probability"].high < 0.65


def test_baselines_do_not_see_later_tokens():
    run = graded(0)
    logprobs = run["logprobs"].copy()
    logprobs[:, 8:] = run["correct"][:, None] - 20.0
    stages = Predictor.fit(graded(0, logprobs=logprobs + 15)).stages
    assert (
        stages[1].baselines["log-probability"].value
        < 0.6
        < 0.7
        < stages[2].baselines["log-probability"].value
    )


def test_a_predictor_of_noise_gives_no_chance_and_says_why():
    useless, track = Predictor.fit(graded(0, size=0)), np.ones((LAYERS, 30))
    assert not useless.informative
    assert np.isnan(chances(useless, graded(1, 20, size=0))).all()
    assert "after 8 tokens the predictor does no better than the base rate" in useless.declines(track, 20)


def test_each_checkpoint_is_decided_by_itself():
    checkpoints = graded(0)["checkpoints"].copy()
    checkpoints[:, 1] = graded(1)["checkpoints"][:, 1]
    mixed = Predictor.fit(graded(0, checkpoints=checkpoints))
    tracks = [np.ones((LAYERS, 20 + fed)) for fed in (0, 8, 16)]
    assert [math.isnan(mixed.chance(track, 20)) for track in tracks] == [False, True, False]
    assert [bool(mixed.declines(track, 20)) for track in tracks] == [False, True, False]


def test_a_stored_interval_that_was_too_narrow_is_not_trusted(predictor):
    lucky = {"auc": Area(value=0.57, low=0.51, high=0.63), "brier": predictor.stages[0].base_brier - 1e-3}
    assert predictor.stages[0].informative
    assert not predictor.stages[0].model_copy(update=lucky).informative


def test_the_chance_is_that_of_the_last_checkpoint_reached(predictor):
    track = np.random.default_rng(0).normal(1, 0.3, (LAYERS, 200))
    track[:, :9] = np.nan
    stored = checkpoint_features(track, 20).astype(np.float32)
    for fed in (0, 7, 8, 31, 64, 180):
        at = np.searchsorted(CHECKPOINTS, fed, side="right") - 1
        expected = predictor.stages[at].chance(stored[at])
        assert predictor.chance(track[:, : 20 + fed], 20) == pytest.approx(expected, abs=1e-6)
    assert math.isnan(predictor.chance(track[:, :12], 5))
    assert "no checkpoint" in predictor.declines(track[:, :12], 5)
    with pytest.raises(SpectralError, match="track"):
        predictor.chance(track[:2], 20)


def test_a_checkpoint_that_few_responses_reach_is_left_out():
    checkpoints = graded(0)["checkpoints"].copy()
    checkpoints[15:, 4:] = np.nan
    fitted = Predictor.fit(graded(0, checkpoints=checkpoints))
    assert [stage.tokens for stage in fitted.stages] == [0, 8, 16, 32]
    assert "Not fitted at 64 and 128 tokens" in describe_predictor(fitted)


def test_copies_of_a_problem_do_not_make_noise_informative():
    rows = np.arange(800) % 80
    once = graded(0, 80, size=0).arrays
    arrays = {name: values[rows] if len(values) == 80 else values for name, values in once.items()}
    fitted = Predictor.fit(run_of(arrays | {"first_asked": rows}, suite="problems"))
    assert not fitted.informative
    assert all(stage.auc.high - stage.auc.low > 0.2 for stage in fitted.stages)


def test_a_stale_run_is_fitted_with_a_warning():
    stale = run_of(graded(0).arrays, suite="problems", protocol={"grader": 0})
    with pytest.warns(UserWarning, match="another grader.*spectral refresh"):
        assert Predictor.fit(stale).informative


def test_runs_that_cannot_train_are_refused(tmp_path):
    with pytest.raises(SpectralError, match="0 right and 400 wrong"):
        Predictor.fit(graded(0, correct=np.zeros(400, np.int8)))
    with pytest.raises(SpectralError, match="no task is graded"):
        Predictor.fit(graded(0, correct=np.full(400, -1)))
    with pytest.raises(SpectralError, match="corpus"):
        Predictor.fit(run_of({}, kind="corpus"))
    with pytest.raises(SpectralError, match="not a run"):
        Predictor.fit(tmp_path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (("other", "float32", 10, range(LAYERS)), "other weights"),
        (("other", "bfloat16", 10, range(LAYERS)), "runs in bfloat16"),
        (("abc", "float32", 12, range(LAYERS)), "window of 10"),
        (("abc", "float32", 10, [0, 1]), "all 6 layers"),
        (("abc", "float32", 10, [5, 4, 3, 2, 1, 0]), "in order"),
    ],
)
def test_another_model_or_setting_is_refused(predictor, settings, message):
    predictor.check("abc", "float32", 10, range(LAYERS))
    with pytest.raises(SpectralError, match=message):
        predictor.check(*settings)


def test_a_saved_predictor_loads_unchanged_and_without_torch(predictor, tmp_path):
    predictor.save(tmp_path / "p.json")
    assert Predictor.load(tmp_path / "p.json") == predictor
    code = "import sys, spectral; spectral.Predictor.load(sys.argv[1]); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, tmp_path / "p.json"], check=True)


def resealed(text, **changes):
    content = json.loads(text)["predictor"] | changes
    return json.dumps({"version": 1, "predictor": content, "checksum": digest(content)})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "truncated"),
        (lambda text: "[1]", "not a predictor"),
        (lambda text: "[" * 100_000, "not a predictor"),
        (lambda text: text.replace('"window": 10', '"window": 11'), "altered"),
        (lambda text: '{"version": 3}', "newer"),
        (lambda text: resealed(text, layers=7), "a field"),
        (lambda text: resealed(text, stages=[]), "a field"),
    ],
)
def test_damaged_and_newer_files_are_refused_by_name(predictor, tmp_path, damage, message):
    path = tmp_path / "p.json"
    predictor.save(path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(SpectralError, match=message) as refusal:
        Predictor.load(path)
    assert str(path) in str(refusal.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(SpectralError, match=r"no predictor at .*absent"):
        Predictor.load(tmp_path / "absent.json")
