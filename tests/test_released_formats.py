"""What users stored with a released version opens whole, and can be brought up to date."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from recorded import status_of
from transformers import AutoModelForCausalLM, AutoTokenizer

import spectral
from spectral.errors import DamagedRun
from spectral.evidence.format import MANIFEST, open_run, read_manifest
from spectral.evidence.staleness import stale_message, staleness
from spectral.evidence.witness import verify
from spectral.harness.baseline import read_baseline
from spectral.regression.fixture import SpectralRegression

STORED = Path(__file__).parent / "version1"


def stored(name):
    return json.loads((STORED / name).read_text())


@pytest.mark.parametrize("name", stored("digests.json"))
def test_a_run_opens_whole(name):
    run, written = open_run(STORED / name), stored(f"{name}/manifest.json")
    content = b"".join(array.encode() + run[array].tobytes() for array in sorted(run.arrays))
    assert hashlib.sha256(content).hexdigest() == stored("digests.json")[name]
    assert run.manifest.protocol.model_dump(mode="json").items() >= written["protocol"].items()
    assert (run.manifest.subject, run.manifest.details) == (written["subject"], written["details"])
    assert len(spectral.load_table(STORED / name)) > 0


def test_runs_count_as_made_by_the_first_grader():
    problems = open_run(STORED / "runs/problems")
    assert problems.protocol.grader == 1 and "grader" in staleness(problems.manifest).cause
    assert stale_message(problems.manifest, problems.path).endswith("--model FOLDER --tasks FILE --all")
    assert staleness(open_run(STORED / "corpus/spectrum").manifest) is None


def test_runs_are_refreshed_and_keep_their_transcripts(tmp_path):
    runs = shutil.copytree(STORED / "runs", tmp_path / "runs")
    assert status_of("refresh", runs, "--model", STORED / "tiny", "--tasks", STORED / "sums.jsonl") == 0
    for suite in ("phase", "problems"):
        old, new = open_run(STORED / "runs" / suite), open_run(runs / suite)
        assert staleness(new.manifest) is None and set(new.arrays) >= set(old.arrays)
        verify(new)
        assert "thinking" in new  # Or the witnesses of a model that thinks would be graded in another way.
        for name in ("tokens", "pieces", "alpha.whole", "cut_off"):
            np.testing.assert_array_equal(new[name], old[name])
    # The first grader took the square root of 2 for 1.
    assert np.flatnonzero(new["correct"] != old["correct"]).tolist() == [0]


def test_an_unfinished_run_is_not_said_to_resume(tmp_path):
    unfinished = read_manifest(STORED / "runs/phase").model_copy(update={"parts": {}})
    (tmp_path / MANIFEST).write_text(unfinished.text())
    with pytest.raises(DamagedRun, match="Only the release that began it"):
        open_run(tmp_path)


def test_a_verdict_baseline_opens_whole():
    entries = [entry.model_dump(mode="json") for entry in read_baseline(STORED / "verdicts.json").values()]
    assert entries == stored("verdicts.json")["entries"] and len(entries) == 26


def test_a_predictor_opens_whole():
    loaded = spectral.Predictor.load(STORED / "predictor.json").model_dump(mode="json")
    written = stored("predictor.json")["predictor"]
    assert all(
        new.items() >= old.items()
        for new, old in zip(loaded.pop("stages"), written.pop("stages"), strict=True)
    )
    assert loaded.items() >= written.items()


def test_a_regression_baseline_still_passes_and_fails(tmp_path):
    shutil.copy(STORED / "regression.json", tmp_path / "test_model.json")
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(STORED / "tiny"),
        AutoTokenizer.from_pretrained(STORED / "tiny"),
    )

    def check():
        SpectralRegression(tmp_path, "test_model", False, print).check(model, tokenizer)

    check()
    model.model.layers[1].mlp.down_proj.weight.data *= 2
    with pytest.raises(pytest.fail.Exception, match="first affected is layer 1"):
        check()
