"""`spectral.profile` against the obvious route, on one loaded model."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import spectral
from spectral.regression.signature import default_texts

STOCK = "output_hidden_states and svdvals"
STOCK_BATCH = 8


@torch.inference_mode()
def stock(model, tokenizer, texts):
    """At its best: texts of like length together, no logits or cache, and padding cut before the SVD."""
    ordered = sorted(tokenizer(texts)["input_ids"], key=len)
    for start in range(0, len(ordered), STOCK_BATCH):
        batch = ordered[start : start + STOCK_BATCH]
        inputs = tokenizer.pad({"input_ids": batch}, padding_side="right", return_tensors="pt")
        output = model.base_model(**inputs.to(model.device), output_hidden_states=True, use_cache=False)
        for row, ids in enumerate(batch):
            states = torch.stack([layer[row, : len(ids)] for layer in output.hidden_states[1:]])
            torch.linalg.svdvals((states - states.mean(1, keepdim=True)).mT)


def test_profile(race, device, downloaded):
    source = downloaded("smol135m")
    model = AutoModelForCausalLM.from_pretrained(source.folder, dtype=torch.float32).to(device)
    tokenizer = AutoTokenizer.from_pretrained(source.folder)
    tokenizer.pad_token = tokenizer.eos_token
    texts = default_texts()
    race(
        f"A profile of {source.spec.name} on {len(texts)} texts",
        lambda: spectral.profile(model, tokenizer, texts, progress=False),
        {STOCK: lambda: stock(model, tokenizer, texts)},
        rounds=3,
    )
