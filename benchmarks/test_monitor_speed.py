"""The live monitor's end-to-end cost on real models, beside the best other way to get α for every token.

Generations are short, since there the set-up and the prompt's windows weigh the most.
"""

import pytest
import torch
from overhead import time_monitors
from transformers import AutoModelForCausalLM


@pytest.mark.parametrize(
    ("key", "batch", "rounds"), [("smol135m", 1, 14), ("smol135m", 16, 5), ("pythia1b", 1, 3)]
)
def test_monitor(benchmark, device, downloaded, key, batch, rounds):
    model = AutoModelForCausalLM.from_pretrained(downloaded(key).folder, dtype=torch.float32).to(device)
    live = (key, batch) == ("smol135m", 1)
    time_monitors(benchmark, model, key, batch=batch, tokens=24, rounds=rounds, live=live)
