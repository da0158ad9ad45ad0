"""A model's profile: the α of every layer on each of some fixed texts."""

from collections.abc import Sequence
from typing import Any

from spectral.digest import digest
from spectral.engine.fit import ESTIMATOR, FEWEST
from spectral.engine.spans import fit_alpha
from spectral.errors import SpectralError
from spectral.models import decoding
from spectral.models.capture import causal_lm, precision_name
from spectral.recording.spectra import overflow
from spectral.regression.baseline import Profile
from spectral.tasks.suites import builtin_suite


def default_texts() -> list[str]:
    """One solved task of each type in the `texts` suite."""
    suite = builtin_suite("texts")
    types = len({task.kind for task in suite.tasks})
    return [f"{task.prompt}\n{task.response}" for task in suite.limited(types).tasks]


def take_profile(
    model: Any, tokenizer: Any, prompts: Sequence[str] | None = None, batch_size: int = 1
) -> Profile:
    if batch_size < 1:
        raise SpectralError(f"The batch size must be at least 1, not {batch_size}.")
    texts = default_texts() if prompts is None else [prompts] if isinstance(prompts, str) else list(prompts)
    sequences = _token_ids(model, tokenizer, texts)
    alpha = []
    for start in range(0, len(sequences), batch_size):
        for transcript in decoding.read(model, [(ids, []) for ids in sequences[start : start + batch_size]]):
            try:
                alpha.append(fit_alpha(transcript.states).alpha.tolist())
            except SpectralError:
                raise overflow(transcript) from None
    return Profile(
        precision=precision_name(transcript.states.dtype),
        estimator=digest(ESTIMATOR),
        prompts=digest(texts),
        tokens=digest(sequences),
        alpha=alpha,
    )


def _token_ids(model: Any, tokenizer: Any, texts: Sequence[str]) -> list[list[int]]:
    network = causal_lm(model)
    if getattr(getattr(model, "active_peft_config", None), "is_prompt_learning", False):
        raise SpectralError(
            "This adapter adds virtual tokens and changes no block, so only its base model would be read. "
            "Only adapters inside the blocks, such as LoRA, can be checked."
        )
    if not texts or not all(isinstance(text, str) for text in texts):
        raise SpectralError("The prompts must be a list of one or more strings.")
    config = network.config.get_text_config()
    context = getattr(config, "max_position_embeddings", None)
    sequences = [tokenizer(text, verbose=False)["input_ids"] for text in texts]
    for at, ids in enumerate(sequences):
        if len(ids) <= FEWEST:
            raise SpectralError(f"prompts[{at}] has {len(ids)} tokens, and α needs at least {FEWEST + 1}.")
        if context and len(ids) > context:
            raise SpectralError(
                f"prompts[{at}] has {len(ids):,} tokens, and the model's context is {context:,}. "
                "Pass shorter prompts."
            )
        if max(ids) >= config.vocab_size:
            raise SpectralError(
                f"The tokenizer is not this model's: it gives token {max(ids)}, and the model has "
                f"{config.vocab_size:,}."
            )
    return sequences
