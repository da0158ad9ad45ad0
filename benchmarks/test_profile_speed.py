"""`spectral.profile` against `output_hidden_states` with `svdvals`, on one loaded model."""

from functools import partial

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import spectral
from spectral.regression.signature import default_texts


@torch.inference_mode()
def stock(model, tokenizer, texts, batch_size, **options):
    """In float32, with padding cut before the SVD. Its last layer is still wrong."""
    for start in range(0, len(texts), batch_size):
        batch = texts[start : start + batch_size]
        inputs = tokenizer(batch, padding=True, padding_side="right", return_tensors="pt").to(model.device)
        layers = model(**inputs, output_hidden_states=True, **options).hidden_states[1:]
        for row, length in enumerate(inputs["attention_mask"].sum(1).tolist()):
            states = torch.stack([layer[row, :length] for layer in layers])
            torch.linalg.svdvals((states - states.mean(1, keepdim=True)).mT)


def baselines(model, tokenizer, texts):
    ordered = sorted(texts, key=lambda text: len(tokenizer(text)["input_ids"]))
    return {
        "output_hidden_states and svdvals, one batch": partial(stock, model, tokenizer, texts, len(texts)),
        "output_hidden_states and svdvals, a text at a time": partial(stock, model, tokenizer, texts, 1),
        "the same, tuned: sorted batches, no logits or cache": partial(
            stock, model.base_model, tokenizer, ordered, 4, use_cache=False
        ),
    }


def test_profile(race, device, downloaded):
    source = downloaded("smol135m")
    model = AutoModelForCausalLM.from_pretrained(source.folder, dtype=torch.float32).to(device)
    tokenizer = AutoTokenizer.from_pretrained(source.folder)
    tokenizer.pad_token = tokenizer.eos_token
    texts = default_texts()
    spectral.profile(model, tokenizer, texts[:2], progress=False)  # Brings the weights into memory.
    race(
        f"A profile of {source.spec.name} on {len(texts)} texts",
        lambda: spectral.profile(model, tokenizer, texts, progress=False),
        baselines(model, tokenizer, texts),
        rounds=2,
        warm_up=False,
    )
