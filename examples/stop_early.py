"""Answer a question, and stop as soon as the chance of being right is low.

spectral measure smolit135m --suite problems --out runs
spectral predictor runs/problems --out predictor.json
python examples/stop_early.py HuggingFaceTB/SmolLM2-135M-Instruct predictor.json "What is 12 + 7?"
"""

import sys
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, StoppingCriteria

import spectral
from spectral.models.prompts import encode


class LowChance(StoppingCriteria):
    """Ends each sequence whose chance falls below `floor`. The others of its batch go on."""

    def __init__(self, monitor: spectral.Monitor, floor: float) -> None:
        self.monitor, self.floor = monitor, floor

    def __call__(self, input_ids: torch.Tensor, scores: Any, **kwargs: Any) -> torch.Tensor:
        # Where the predictor knows nothing the chance is NaN, which is below no floor.
        return (self.monitor.chance < self.floor).to(input_ids.device)


def main(name: str, predictor_file: str, question: str, floor: float = 0.2) -> None:
    """Prints the response as far as it went, and why it was or was not stopped."""
    predictor = spectral.Predictor.load(predictor_file)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=predictor.precision)
    tokenizer = AutoTokenizer.from_pretrained(name)
    prompt = torch.tensor([encode(tokenizer, predictor.format, question).prompt])
    with spectral.Monitor(model, predictor=predictor) as monitor:
        output = model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            do_sample=False,
            repetition_penalty=1.0,
            max_new_tokens=200,
            stopping_criteria=[LowChance(monitor, floor)],
        )
    response, chance = output[0, prompt.shape[1] :], float(monitor.chance[0])
    print(tokenizer.decode(response, skip_special_tokens=True))
    if reason := monitor.declined[0]:
        print(f"Finished with no chance to give: {reason}.")
    else:
        print(f"{'Stopped' if chance < floor else 'Finished'} at token {len(response)}; chance {chance:.0%}.")


if __name__ == "__main__":
    main(*sys.argv[1:4])
