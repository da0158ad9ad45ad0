"""Scoring new responses gives what the run's own arrays give, at no more cost than the signal needs."""

import json
from functools import cache
from random import Random

import numpy as np
import pandas as pd
import pytest
import torch
from commands import invoke
from tiny import save_tiny, tiny_model, tiny_tokenizer
from transformers import AutoModelForCausalLM

from spectral import Monitor, Predictor
from spectral.errors import SpectralError
from spectral.evidence.format import open_run
from spectral.findings.answers.features import NAMES
from spectral.tasks.grader.labels import sorts_among
from spectral.tasks.task import Task

LAYERS = 8
TOKENIZER = tiny_tokenizer(chat=True)


def row(at):
    """Wrong answers take more words. The answer is followed by text that no signal may see."""
    rng, right = Random(at), at % 2
    working = " ".join(rng.choices(["We add them.", "Think.", "Count on."], k=rng.randint(1, 6 - 3 * right)))
    response = f"{working} The answer is {2 * at + 101 - right}. {'Hope this helps! ' * right}"
    return {"prompt": f"What is {at} + {at + 100}?", "response": response, "answer": str(2 * at + 100)}


ROWS = [*map(row, range(40)), row(40) | {"response": "I cannot say."}]
PROMPTS, RESPONSES = ([one[name] for one in ROWS] for name in ("prompt", "response"))


def write(path, rows):
    path.write_text("".join(json.dumps(one) + "\n" for one in rows))
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scoring")
    save_tiny(folder / "model", chat=True, layers=LAYERS)
    invoke("measure", folder / "model", "--tasks", write(folder / "tasks.jsonl", ROWS), "--out", folder)
    return folder


@pytest.fixture
def model(folder):
    return AutoModelForCausalLM.from_pretrained(folder / "model")


@cache
def fitted(folder, signal, with_baseline=False):
    return Predictor.fit(folder, signal, with_baseline=with_baseline)


@pytest.mark.parametrize(("signal", "with_baseline"), [*((key, False) for key in NAMES), ("probe", True)])
def test_scores_equal_those_from_the_runs_arrays(folder, model, signal, with_baseline):
    predictor = fitted(folder, signal, with_baseline)
    expected = predictor.signal.chances(open_run(folder / "problems"))
    assert np.ptp(expected[:-1]) > 1e-4 and expected[-1] == 0
    np.testing.assert_allclose(predictor.score(model, TOKENIZER, PROMPTS, RESPONSES), expected, atol=1e-4)


def test_the_answer_and_what_follows_are_not_seen(folder, model):
    responses = [f"Count on. The answer is {ending}" for ending in ("7.", "9000. Hope this helps!")]
    first, second = fitted(folder, "probe").score(model, TOKENIZER, PROMPTS[:1] * 2, responses)
    assert first == pytest.approx(second, abs=1e-4)


@pytest.mark.parametrize(
    ("signal", "blocks", "logits"),
    [("length", 0, False), ("probe", 7, False), ("alpha", LAYERS, False), ("logprob", LAYERS, True)],
)
def test_only_what_the_signal_needs_is_run_and_in_one_batch(
    folder, model, monkeypatch, signal, blocks, logits
):
    ran, linear = [], torch.nn.Linear.forward
    monkeypatch.setattr(torch.nn.Linear, "forward", lambda self, x: ran.append(self) or linear(self, x))
    fitted(folder, signal).score(model, TOKENIZER, PROMPTS[:1] * 3, RESPONSES[:1] * 3)
    counts = [ran.count(block.mlp.up_proj) for block in model.model.layers]
    assert counts == [1] * blocks + [0] * (LAYERS - blocks) and (model.lm_head in ran) == logits


def test_responses_that_all_lack_an_answer_need_no_forward_pass(folder, model):
    assert fitted(folder, "probe").score(model, TOKENIZER, PROMPTS[:2], ["", "Who knows"]).tolist() == [0, 0]


def test_another_model_or_prompt_format_is_refused(folder, model):
    other_template = tiny_tokenizer(chat=True)
    other_template.chat_template += " Think first."
    usual = {"model": model, "tokenizer": TOKENIZER, "prompts": PROMPTS[:1], "responses": RESPONSES[:1]}
    for change, message in [
        ({"model": tiny_model(layers=LAYERS, seed=1)}, "other weights"),
        ({"model": tiny_model(layers=LAYERS).bfloat16()}, "runs in bfloat16"),
        ({"tokenizer": other_template}, "other tokens round the question"),
        ({"tokenizer": tiny_tokenizer()}, "no chat template"),
        ({"turns": [{"role": "system", "content": "Be brief."}]}, "system prompt"),
        ({"turns": ("system", "Be brief.")}, "must be a list"),
        ({"prompts": ["User: What is 1 + 1?<turn>Assistant:"]}, "bare question"),
        ({"prompts": PROMPTS[:2]}, "needs its prompt"),
        ({"responses": [None]}, r"responses\[0\] is None"),
        ({"responses": ["Think. " * 900 + "The answer is 3."]}, "Pair 0 has .* context"),
    ]:
        with pytest.raises(SpectralError, match=message):
            fitted(folder, "probe").score(**usual | change)


def test_overflow_is_not_taken_for_a_missing_feature(folder, model):
    model.model.layers[2].register_forward_hook(lambda _, __, output: output * torch.inf)
    with pytest.raises(SpectralError, match="Layer 2 gave NaN"):
        fitted(folder, "probe").score(model, TOKENIZER, PROMPTS[:1], RESPONSES[:1])


def test_each_kind_of_predictor_says_how_to_get_the_other(folder, model):
    with pytest.raises(SpectralError, match="--signal best"):
        fitted(folder, None).score(model, TOKENIZER, PROMPTS, RESPONSES)
    with pytest.raises(SpectralError, match="with no signal"):
        Monitor(model, predictor=fitted(folder, "alpha"))


def test_the_command_scores_a_file_with_no_answers(folder, tmp_path):
    saved, out = tmp_path / "p.json", tmp_path / "scores.csv"
    assert "Brier" in invoke("predictor", folder, "--signal", "probe", "--out", saved).stdout
    assert "What is" not in saved.read_text()
    rows = [{"id": "same", "prompt": one["prompt"], "response": one["response"]} for one in ROWS * 2]
    rows[-1]["response"] = ""
    command = ("score", folder / "model", "--predictor", saved, "--out", out, "--tasks")
    invoke(*command, write(tmp_path / "new.jsonl", rows))
    expected = fitted(folder, "probe").signal.chances(open_run(folder / "problems"))
    np.testing.assert_allclose(pd.read_csv(out)["chance"], np.tile(expected, 2), atol=1e-4)
    with pytest.raises(SpectralError, match="chat prompts, not plain"):
        invoke(*command, tmp_path / "new.jsonl", "--format", "plain")
    with pytest.raises(SpectralError, match="No task has a response"):
        invoke(*command, write(tmp_path / "bare.jsonl", [{"prompt": "What is 1 + 1?"}]))


def test_the_command_never_writes_over_its_input(folder, tmp_path):
    file = tmp_path / "samples.csv"
    with pytest.raises(SpectralError, match="is the task file"):
        invoke("score", folder / "model", "--predictor", "p.json", "--tasks", file, "--out", file)


def test_a_run_with_options_refuses_a_prompt_without_and_ignores_an_end_token(folder, model, tmp_path):
    rows = [
        {"prompt": f"Which is {at}?", "choices": ["one", "two"], "answer": "A", "response": "AB"[at % 2]}
        for at in range(24)
    ]
    invoke("measure", folder / "model", "--tasks", write(tmp_path / "closed.jsonl", rows), "--out", tmp_path)
    predictor = Predictor.fit(tmp_path, "probe")
    with pytest.raises(SpectralError, match=r"Pair 0 lacks .* options"):
        predictor.score(model, TOKENIZER, ["Which is 0?"], ["A"])
    found = predictor.score(model, TOKENIZER, ["Which is 0?\n(A) one\n(B) two"] * 2, ["A", "A<turn>"])
    np.testing.assert_allclose(found, predictor.signal.chances(open_run(tmp_path / "problems"))[0], atol=1e-4)


def test_a_stray_sort_of_answer_is_not_looked_for():
    tasks = [Task("", "", answers=(answer,)) for answer in ["yes"] * 10 + ["3"] * 30 + ["Paris"]]
    assert sorts_among(tasks) == ["amount", "yes_no"]


def test_the_refresh_that_is_advised_gives_a_run_without_answers_its_probe_states(folder, tmp_path):
    file = write(
        tmp_path / "new.jsonl", [{"prompt": one["prompt"], "response": one["response"]} for one in ROWS[:3]]
    )
    invoke("measure", folder / "model", "--tasks", file, "--out", tmp_path)
    with pytest.raises(Exception, match=r"no probe_states.*spectral refresh .* --tasks FILE --all"):
        open_run(tmp_path / "problems")["probe_states"]
    invoke("refresh", tmp_path / "problems", "--model", folder / "model", "--tasks", file, "--all")
    assert open_run(tmp_path / "problems")["probe_states"].shape == (3, 2, 32)
