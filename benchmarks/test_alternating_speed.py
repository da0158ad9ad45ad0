"""The monitor's whole cost, from a monitored and a plain decode loop that take turns at every step."""

import pytest
import torch
from overhead import step_by_step
from transformers import AutoModelForCausalLM

from spectral.evidence.timings import OURS, PLAIN


@pytest.mark.parametrize(
    ("key", "batch", "tokens", "rounds"),
    [("smol135m", 1, 128, 5), ("smol135m", 16, 48, 3), ("pythia1b", 1, 32, 3), ("pythia1b", 16, 16, 3)],
)
def test_alternating(benchmark, device, downloaded, key, batch, tokens, rounds):
    model = AutoModelForCausalLM.from_pretrained(downloaded(key).folder, dtype=torch.float32).to(device)
    step_by_step(model, batch=batch, tokens=1)
    timed = []
    benchmark.pedantic(lambda: timed.append(step_by_step(model, batch=batch, tokens=tokens)), rounds=rounds)
    seconds = {name: [each[name] for each in timed] for name in (OURS, PLAIN)}
    benchmark.extra_info.update(
        work=f"{key}, batch {batch}, {tokens} steps", seconds=seconds, alternating=True
    )
