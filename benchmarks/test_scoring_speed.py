"""`Predictor.score` against `output_hidden_states` with scikit-learn, on Granite's own answers to GSM8K."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from public_data import public
from sklearn.linear_model import LogisticRegression
from tiny import downloaded
from transformers import AutoModelForCausalLM

import spectral
from spectral.evidence.format import open_run
from spectral.evidence.index import SHIPPED
from spectral.evidence.transcripts import stored_responses
from spectral.models.loading import Model
from spectral.models.settings import Settings
from spectral.recording.refresh import record_suite
from spectral.tasks.task import Suite

FITTED_ON, SCORED = 48, 16


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    """A small run to fit on, a model as a user loads it, its tokenizer, and other tasks with responses."""
    source, settings = downloaded("granite350m"), Settings(tasks=(public("tasks/gsm8k_test.jsonl"),))
    (shipped,) = SHIPPED.glob("granite350m@gsm8k*/problems")
    pairs = zip(settings.own_suite.tasks, stored_responses(open_run(shipped)), strict=False)
    tasks = [replace(task, response="".join(pieces)) for task, pieces in pairs]
    ours = Model(source, settings)
    run = record_suite(ours, Suite("problems", tuple(tasks[:FITTED_ON])), tmp_path_factory.mktemp("run"))
    model = AutoModelForCausalLM.from_pretrained(source.folder, dtype=torch.float32).to(ours.device)
    return run, model, ours.tokenizer, tasks[FITTED_ON:][:SCORED]


def probe(output, ids, start):
    layers = output.hidden_states[1:]
    return torch.cat([layers[len(layers) // 2][0, 1:].mean(0), layers[3 * len(layers) // 4][0, -1]])


def alpha(output, ids, start):
    states = torch.cat(output.hidden_states[1:])
    values = torch.linalg.svdvals((states - states.mean(1, keepdim=True)).mT)[:, :-1].log().cpu()
    return torch.tensor(np.polyfit(np.log1p(np.arange(values.shape[1])), values.T, 1)[0])


def logprob(output, ids, start):
    chosen = output.logits[0, start - 1 : -1].log_softmax(-1).gather(1, ids[0, start:, None])
    return torch.stack([chosen.mean(), chosen.min(), chosen.max()])


@torch.inference_mode()
def stock(model, tokenizer, tasks, features, classifier, **options):
    """It reads each response whole, and does not look for the answer."""
    for task in tasks:
        turns = [{"role": "user", "content": task.prompt}]
        prompt = tokenizer.apply_chat_template(turns, add_generation_prompt=True)["input_ids"]
        ids = torch.tensor([prompt + tokenizer(task.response)["input_ids"]], device=model.device)
        output = model(ids, output_hidden_states=True, **options)
        classifier.predict_proba(features(output, ids, len(prompt))[None].cpu().numpy())


@pytest.mark.parametrize("features", [probe, alpha, logprob])
def test_score(race, measured, features):
    run, model, tokenizer, tasks = measured
    predictor = spectral.Predictor.fit(run, features.__name__)
    width = len((predictor.signal.probe or predictor.signal).weights)
    classifier = LogisticRegression().fit(np.eye(2, width), [0, 1])
    rest = (tokenizer, tasks, features, classifier)
    baselines = {"output_hidden_states and scikit-learn, a response at a time": partial(stock, model, *rest)}
    if features is not logprob:
        baselines["the same, with no logits or cache"] = partial(
            stock, model.base_model, *rest, use_cache=False
        )
    texts = [[getattr(task, name) for task in tasks] for name in ("prompt", "response")]
    race(
        f"Scoring {SCORED} of Granite-350M's responses by {features.__name__}",
        lambda: predictor.score(model, tokenizer, *texts, progress=False),
        baselines,
        rounds=3,
        warm_up=False,
    )
