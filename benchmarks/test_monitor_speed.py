"""The live monitor's overhead on real models, beside the other ways to get α for every token."""

from functools import lru_cache

import pytest
import torch
from overhead import race_monitors
from transformers import AutoModelForCausalLM, AutoTokenizer


@lru_cache(maxsize=1)
def loaded(folder, device):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).to(device)
    return model, AutoTokenizer.from_pretrained(folder)


@pytest.mark.parametrize(
    ("key", "batch", "tokens", "rounds"),
    [("smol135m", 1, 128, 3), ("smol135m", 16, 48, 2), ("pythia1b", 1, 32, 3), ("pythia1b", 16, 16, 2)],
)
def test_all_layers(race, device, downloaded, key, batch, tokens, rounds):
    model, tokenizer = loaded(downloaded(key).folder, device)
    race_monitors(race, model, key, batch=batch, tokens=tokens, rounds=rounds, tokenizer=tokenizer)


@pytest.mark.parametrize(
    "watching",
    [{"layers": [0, 7, 15, 22, 29]}, {"window": 20}, {"on_step": lambda monitor: monitor.alpha}],
    ids=["five-layers", "window-20", "read-every-token"],
)
def test_other_settings(race, device, downloaded, watching):
    model, _ = loaded(downloaded("smol135m").folder, device)
    race_monitors(race, model, "smol135m", batch=1, tokens=128, rounds=2, rivals=False, **watching)
