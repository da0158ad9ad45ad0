"""The predictor from end to end, on a tiny model: a run, the command, the live monitor and the example."""

import json
import runpy
import shutil

import numpy as np
import pytest
import torch
from commands import ROOT, invoke
from tiny import save_tiny
from transformers import AutoModelForCausalLM

import spectral
from spectral.evidence.format import open_run
from spectral.live.predictor import Predictor

EXAMPLE = runpy.run_path(str(ROOT / "examples/retry.py"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Responses that repeat themselves are labelled wrong, which α can see even in a random model."""
    folder, rng = tmp_path_factory.mktemp("retry"), np.random.default_rng(0)
    save_tiny(folder / "model")
    rows = []
    for at in range(60):
        words = rng.integers(100, 999, 12 if at % 2 else 1)
        response = " ".join(map(str, np.resize(words, 12)))
        rows.append({"prompt": f"What follows {at} here?", "response": response, "correct": bool(at % 2)})
    (folder / "tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))
    invoke(
        "measure",
        folder / "model",
        "--tasks",
        folder / "tasks.jsonl",
        "--out",
        folder / "runs",
        "--device=cpu",
    )
    printed = invoke("predictor", folder / "runs", "--out", folder / "p.json").output
    (folder / "printed").write_text(printed)
    return folder


@pytest.fixture(scope="module")
def loaded(folder):
    return AutoModelForCausalLM.from_pretrained(folder / "model"), Predictor.load(folder / "p.json")


def test_the_command_prints_what_it_saves(folder, loaded):
    stage, printed = loaded[1].stages[-1], (folder / "printed").read_text()
    assert stage.auc.low > 0.7
    assert f"{stage.auc.value:.2f} ({stage.auc.low:.2f}-" in printed
    assert f"{stage.brier:.3f}" in printed


def test_a_folder_of_several_runs_is_not_guessed_at(folder, tmp_path):
    for name in ("problems-a", "problems-b"):
        shutil.copytree(folder / "runs/problems", tmp_path / name)
    with pytest.raises(spectral.SpectralError, match=r"Name one, such as .*problems-a"):
        Predictor.fit(tmp_path)


def test_the_live_chance_is_the_recorded_runs(folder, loaded):
    (model, predictor), run = loaded, open_run(folder / "runs/problems")
    stage = next(stage for stage in predictor.stages if stage.tokens == 16)
    for row in (0, 1):
        start, tokens = run["prompt_length"][row], torch.tensor(run["tokens"][[row]]).long()
        with torch.no_grad(), spectral.Monitor(model, predictor=predictor) as monitor:
            cache = model(tokens[:, :start], use_cache=True).past_key_values
            for at in range(start, start + 16):
                model(tokens[:, [at]], past_key_values=cache)
        assert float(monitor.chance[0]) == pytest.approx(stage.chance(run["checkpoints"][row, 2]), abs=1e-4)


def test_the_example_retries_only_while_the_chance_is_low(loaded):
    model, predictor = loaded
    torch.manual_seed(0)
    prompt = list(range(50, 70))
    content, hopeless = (EXAMPLE["attempts"](model, prompt, predictor, enough, 3, 12) for enough in (0, 1))
    assert (len(content), len(hopeless)) == (1, 3)
    assert content[0] == hopeless[0]
    assert hopeless[1][1] != hopeless[0][1]


def test_the_example_runs_and_refuses_another_model(folder, capsys):
    torch.manual_seed(0)
    EXAMPLE["main"](str(folder / "model"), str(folder / "p.json"), "What follows 3 here?")
    *rejected, accepted = map(float, capsys.readouterr().out.partition("\n")[0].split()[1:])
    assert max(rejected, default=0) < 0.5 <= accepted
    with pytest.raises(spectral.SpectralError, match="other weights"):
        EXAMPLE["main"](str(save_tiny(folder / "other", seed=1)), str(folder / "p.json"), "What?")
