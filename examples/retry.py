"""Answer a question, and try again while the chance of being right is low.

    spectral measure smolit135m --suite problems --out runs
    spectral predictor runs/problems --out predictor.json
    python examples/retry.py HuggingFaceTB/SmolLM2-135M-Instruct predictor.json "What is 12 + 7?"

The predictor was fitted on greedy responses, so its chance is only a guide for the sampled retries.
"""

import math
import sys
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import spectral
from spectral.models.prompts import encode


def attempts(
    model: Any,
    prompt: list[int],
    predictor: spectral.Predictor,
    enough: float = 0.5,
    tries: int = 4,
    tokens: int = 200,
) -> list[tuple[float, list[int]]]:
    """The chance and the response of each attempt: greedy first, then sampled."""
    inputs = torch.tensor([prompt], device=model.device)
    tried = []
    for attempt in range(tries):
        with spectral.Monitor(model, predictor=predictor) as monitor:
            output = model.generate(
                inputs,
                attention_mask=torch.ones_like(inputs),
                do_sample=attempt > 0,
                repetition_penalty=1.0,
                max_new_tokens=tokens,
            )
        chance = float(monitor.chance[0])
        tried.append((chance, output[0, len(prompt) :].tolist()))
        if math.isnan(chance) or chance >= enough:  # A predictor that knows nothing gives no reason to retry.
            break
    return tried


def main(name: str, predictor_file: str, question: str) -> None:
    """Prints each attempt's chance, and the best response."""
    predictor = spectral.Predictor.load(predictor_file)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=predictor.precision)
    tokenizer = AutoTokenizer.from_pretrained(name)
    tried = attempts(model, encode(tokenizer, predictor.format, question).prompt, predictor)
    judged = [attempt for attempt in tried if not math.isnan(attempt[0])]
    _, response = max(judged, key=lambda attempt: attempt[0], default=tried[0])
    print("chances:", *("unknown" if math.isnan(chance) else f"{chance:.2f}" for chance, _ in tried))
    print(tokenizer.decode(response, skip_special_tokens=True))


if __name__ == "__main__":
    main(*sys.argv[1:])
