"""Records the `adapters` suite: LoRAs that move α while they hold the predictions, and how they then answer.

    python examples/move_alpha.py granite350m gsm8k_test.jsonl runs/adapters fixtures/evidence

The adapters and their answers are kept in the first folder, and the command resumes. The second gets the
numbers that `claims/test_intervention.py` judges. `train` is the part to adapt.
"""

import sys
from pathlib import Path

import numpy as np
import peft
import torch
from transformers import AutoModelForCausalLM

import spectral
from spectral.evidence.sinks import is_sink
from spectral.evidence.transcripts import stored_transcripts
from spectral.inference.architectures import decoder
from spectral.inference.blocks import capturing
from spectral.models.opening import open_model
from spectral.models.settings import Settings
from spectral.models.source import locate
from spectral.recording.refresh import record_suite
from spectral.recording.shipping import ship_results
from spectral.tasks.suites import ADAPTERS
from spectral.tasks.task import Suite

TARGETS = (0.15, -0.15, 0.0)
TRAINED_ON, PROBLEMS, NEW_TOKENS = 400, 200, 400
STEPS, RANK, RATE, WEIGHT = 240, 8, 5e-4, 3.0


def read(model, prompt, response):
    """The log-probabilities that predict the response, and each layer's α of it without sinks."""
    states = []
    with capturing(decoder(model.get_base_model())[1], states.append):
        ids = torch.tensor(prompt + response, device=model.device)
        wanted = torch.arange(len(prompt) - 1, len(ids))
        logits = model(ids[None], logits_to_keep=wanted, use_cache=False).logits
    states = torch.cat(states)
    kept = ~is_sink(states.detach())
    kept[: len(prompt)] = False
    return logits[0].float().log_softmax(-1), spectral.fit_alpha(states[:, kept], differentiable=True).alpha


def train(repo, transcripts, target, folder):
    """Saves a LoRA that moves α by `target` in every layer, with little KL divergence from its base model."""
    torch.manual_seed(0)
    base = AutoModelForCausalLM.from_pretrained(repo, dtype=torch.bfloat16)
    model = peft.get_peft_model(
        base, peft.LoraConfig(r=RANK, target_modules="all-linear", task_type="CAUSAL_LM")
    )
    optimizer = torch.optim.Adam([one for one in model.parameters() if one.requires_grad], RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, STEPS)
    divergences = []
    for step in range(STEPS):
        transcript = transcripts[step % len(transcripts)]
        with torch.no_grad(), model.disable_adapter():
            usual, before = read(model, *transcript)
        predicted, after = read(model, *transcript)
        kl = torch.nn.functional.kl_div(predicted, usual, log_target=True, reduction="batchmean")
        (kl + WEIGHT * (after - before - target).abs().nanmean()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        divergences.append(kl.item())
        print(f"step {step}: KL {kl:.3f}, Δα {(after - before).nanmean():+.3f}", file=sys.stderr)
    model.save_pretrained(folder)
    np.savetxt(folder / "kl.txt", divergences)


def main(name, file, out, evidence):
    file, out = Path(file), Path(out)
    settings = Settings(tasks=(file,), limit=TRAINED_ON, max_new_tokens=NEW_TOKENS)
    own = record_suite(open_model(locate(name), settings), settings.suite("problems"))
    folders = [out / f"{target:+.2f}" for target in TARGETS]
    for target, folder in zip(TARGETS, folders, strict=True):
        if not (folder / "kl.txt").exists():
            train(locate(name).name, stored_transcripts(own), target, folder)

    settings = Settings(tasks=(file,), max_new_tokens=NEW_TOKENS, format=own.protocol.format)
    unseen = Suite(ADAPTERS, settings.own_suite.tasks[TRAINED_ON:][:PROBLEMS], NEW_TOKENS)
    runs = [
        record_suite(open_model(locate(str(model)), settings), unseen, out / f"answers-{Path(model).name}")
        for model in (name, *folders)
    ]
    arrays = {
        "target": [np.nan, *TARGETS],
        # No text is trained on twice, so each step's divergence is on a new one.
        "kl": [0, *(np.loadtxt(folder / "kl.txt")[-STEPS // 6 :].mean() for folder in folders)],
        "right": [run["correct"] == 1 for run in runs],
        "response_alpha": [run["alpha.response_sinkless"] for run in runs],
        "length": [run["response_length"] for run in runs],
    }
    print(ship_results(runs[0], ADAPTERS, arrays, Path(evidence)))


if __name__ == "__main__":
    main(*sys.argv[1:])
