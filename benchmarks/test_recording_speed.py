"""Recording a real suite in float32, against the paper's loop and stock batched `generate`.

Ours fits 21 spans, grades and writes the run. The baselines fit the paper's three spans and keep nothing.
"""

from itertools import count

import alternatives
import pytest
import torch
from transformers import AutoModelForCausalLM

from spectral.evidence.spans import paper_spans
from spectral.evidence.store import record
from spectral.evidence.timings import RECIPE
from spectral.models.loading import Model
from spectral.models.prompts import encode
from spectral.models.settings import Settings
from spectral.recording.plan import model_plan

STOCK = "batched generate and svdvals"


def generated(model, tokenizer, prompts, tokens, fit):
    """Fits each sequence's three spans, and returns how many tokens there were."""
    inputs = tokenizer.pad({"input_ids": prompts}, padding_side="left", return_tensors="pt").to(model.device)
    output = model.generate(
        **inputs,
        max_new_tokens=tokens,
        do_sample=False,
        output_hidden_states=True,
        return_dict_in_generate=True,
    )
    states, width, total = alternatives.stacked(output.hidden_states), inputs["input_ids"].shape[1], 0
    for row, prompt in enumerate(prompts):
        said = [*output.sequences[row, width:-1].tolist(), tokenizer.eos_token_id].index(
            tokenizer.eos_token_id
        )
        own = states[:, row, width - len(prompt) : width + said]
        total += own.shape[1]
        for start, stop in paper_spans(len(prompt), own.shape[1]).values():
            if stop > start:
                fit(own[:, start:stop])
    return total


@pytest.mark.parametrize(("key", "limit", "tokens"), [("smolit135m", 105, 200), ("pythia1b", 32, 64)])
def test_recording(race, device, downloaded, tmp_path, key, limit, tokens):
    settings = Settings(device=str(device), precision="float32", limit=limit, max_new_tokens=tokens)
    ours, suite = Model(downloaded(key), settings), settings.suite("phase")
    assert ours.network is not None  # Loading is not timed.
    stock = AutoModelForCausalLM.from_pretrained(ours.source.folder, dtype=torch.float32).to(device)
    tokenizer = ours.tokenizer
    tokenizer.pad_token = tokenizer.eos_token
    prompts = sorted((encode(tokenizer, ours.format, task.prompt).prompt for task in suite.tasks), key=len)
    folders, runs, share = count(), [], {}

    def papers_loop():
        # Too slow to run whole, so it takes a spread of prompts and is scaled by its share of the new tokens.
        sample = prompts[len(prompts) // 8 :: len(prompts) // 4]
        done = sum(generated(stock, tokenizer, [one], tokens, alternatives.recipe) for one in sample)
        share[RECIPE] = done - sum(map(len, sample)) + len(sample)

    def batched():
        size = -(-len(prompts) // -(-len(prompts) // 64))
        for start in range(0, len(prompts), size):
            generated(stock, tokenizer, prompts[start : start + size], tokens, alternatives.stock)

    race(
        f"Recording {ours.source.spec.name}, {limit} prompts of up to {tokens} new tokens",
        lambda: runs.append(record(model_plan(ours, suite), tmp_path / str(next(folders)))),
        {STOCK: batched, RECIPE: papers_loop},
        rounds=1,
        warm_up=False,
        share=share,
    )
    share[RECIPE] /= int((runs[0]["response_length"] + ~runs[0]["cut_off"]).sum())
