"""A profile: the spectrum of every layer on each of some texts, for a model that is already loaded."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from spectral.errors import SpectralError
from spectral.evidence.sinks import is_sink
from spectral.inference import decoding
from spectral.inference.architectures import causal_lm, context_length
from spectral.inference.onednn import OneDNNMode
from spectral.inference.oom import explain_oom
from spectral.inference.requests import BatchBudget, Request
from spectral.progress import progress as progress_bar
from spectral.recording.spectra import whole_spectrum

Result = TypeVar("Result")


def profile(
    model: Any,
    tokenizer: Any,
    texts: Iterable[str],
    *,
    batch_size: int | None = None,
    sinks: bool = True,
    progress: bool = True,
) -> pd.DataFrame:
    """Measure α and the other spectral summaries of every block's output, on each text.

    The model runs as it is, in evaluation mode. It and the tokenizer are left as they were.

    Args:
        model: A transformers causal language model, with or without an adapter, on any device.
        tokenizer: Its tokenizer, which needs no pad token.
        texts: Strings, which get no chat template. Each gives (layers, tokens, hidden) states.
        batch_size: The most texts in a padded batch. A model with hooks of yours takes one at a time.
        sinks: False leaves out attention sinks, the tokens with over 5 times the median norm in any
            layer. `tokens` then counts the rest, and only `first_token_ratio` still sees them.
        progress: Whether to show progress on standard error.

    Returns:
        A row for each `text` (its index) and `layer`, with `alpha`, `r2`, `effective_rank` and more.

    Example:
        >>> spectral.profile(model, tokenizer, texts).groupby("layer")["alpha"].mean()
    """
    sequences = token_ids(model, tokenizer, checked_texts(texts))

    def measure(_: int, transcript: decoding.Transcript) -> dict[str, np.ndarray]:
        kept = None if sinks else ~is_sink(transcript.states)
        ids = np.array([*transcript.prompt, *transcript.response])
        ids, layers = ids if kept is None else ids[kept.tolist()], len(transcript.states)
        counts = {"tokens": np.full(layers, len(ids)), "distinct_tokens": np.full(layers, len(set(ids)))}
        return {"layer": np.arange(layers)} | counts | whole_spectrum(transcript, kept)

    rows = measure_each(model, as_requests(sequences), measure, batch_size=batch_size, shown=progress)
    columns = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
    return pd.DataFrame({"text": np.repeat(np.arange(len(rows)), len(rows[0]["layer"]))} | columns)


def checked_texts(texts: Iterable[str], name: str = "texts") -> list[str]:
    """A string or any column of strings, as a list. `name` is the caller's argument, for messages."""
    # Iterating over a table would give its columns' names, which are strings too.
    if not isinstance(texts, Iterable) or isinstance(texts, Mapping | pd.DataFrame | bytes):
        raise SpectralError(
            f"The {name} must be a list of one or more strings, not a {type(texts).__name__}."
        )
    found = [texts] if isinstance(texts, str) else list(texts)
    if not found:
        raise SpectralError(f"The {name} must be a list of one or more strings, and there are none.")
    for at, text in enumerate(found):
        if not isinstance(text, str):
            raise SpectralError(f"{name}[{at}] is {text!r:.60}, which is not a string.")
        try:
            text.encode()
        except UnicodeEncodeError:
            raise SpectralError(f"{name}[{at}] holds half of a Unicode surrogate pair. Remove it.") from None
    return [str(text) for text in found]


def token_ids(model: Any, tokenizer: Any, texts: list[str], name: str = "texts") -> list[list[int]]:
    """Each text's tokens, checked against the model's context and vocabulary. No text is truncated."""
    sequences = usable_tokenizer(model, tokenizer)(texts, verbose=False)["input_ids"]
    config = causal_lm(model).config.get_text_config()
    for at, (text, ids) in enumerate(zip(texts, sequences, strict=True)):
        if not (text and ids):
            raise SpectralError(f"{name}[{at}] is empty. Leave it out.")
        require_readable(config, ids, f"{name}[{at}]")
    return sequences


def usable_tokenizer(model: Any, tokenizer: Any) -> Any:
    """One that can be called without changing the user's. Raises if it or the model cannot be used."""
    adapter = getattr(model, "active_peft_config", None)
    if getattr(adapter, "is_prompt_learning", False) or getattr(adapter, "alora_invocation_tokens", None):
        raise SpectralError(
            "This adapter adds virtual tokens or waits for certain ones, so only its base model would be "
            "read. Only adapters that lie wholly inside the blocks, such as plain LoRA, can be read."
        )
    if not callable(tokenizer):
        raise SpectralError(f"The tokenizer must be a loaded one, not a {type(tokenizer).__name__}.")
    backend = getattr(tokenizer, "backend_tokenizer", None)
    # Calling it would clear these settings, which are saved with it.
    return copy.deepcopy(tokenizer) if backend and (backend.padding or backend.truncation) else tokenizer


def require_readable(config: Any, ids: Sequence[int], name: str) -> None:
    """Raises unless these tokens fit the context and the vocabulary of the model with this text config."""
    if len(ids) > (context := context_length(config)):
        raise SpectralError(
            f"{name} has {len(ids):,} tokens, and the model's context is {context:,}. "
            "Shorten it or leave it out."
        )
    if max(ids) >= config.vocab_size:
        raise SpectralError(
            f"The tokenizer is not this model's: it gives token {max(ids)}, and the model has "
            f"{config.vocab_size:,}."
        )


def as_requests(sequences: Iterable[Sequence[int]], *, scored: bool = False) -> list[Request]:
    """Each sequence's response is all its tokens but the first."""
    return [Request(ids[:1], ids[1:], scored=scored) for ids in sequences]


def measure_each(
    model: Any,
    requests: Sequence[Request],
    measure: Callable[[int, decoding.Transcript], Result],
    *,
    batch_size: int | None = None,
    shown: bool = False,
    label: str = "profile",
    owned: bool = False,
    depth: int | None = None,
) -> list[Result]:
    """`measure` of each request's index and teacher-forced transcript. See `transcribe` for the last two."""
    if batch_size is not None and batch_size < 1:
        raise SpectralError(f"The batch size must be at least 1, not {batch_size}.")
    # Longest first, so that running out of memory shows at once, and a batch needs little padding.
    order = sorted(range(len(requests)), key=lambda at: -requests[at].longest)
    if owned:  # Packing needs no padding, and shares a prefix among neighbours.
        order.sort(key=lambda at: list(requests[at].prompt))
    requests = [requests[at] for at in order]
    budget = BatchBudget(batch_size or len(order), sum(request.longest for request in requests))
    results, done = {}, 0
    with progress_bar(label, budget.tokens, shown=shown) as advance, explain_oom(), OneDNNMode():
        for at, transcript in decoding.transcribe(model, requests, budget=budget, owned=owned, depth=depth):
            results[order[at]] = measure(order[at], transcript)
            done += requests[at].fed
            advance(done)
    return [results[at] for at in range(len(requests))]
