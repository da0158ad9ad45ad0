"""Decoding and teacher forcing, with every block's output kept.

The model is called directly, so nothing in its generation config (a repetition penalty, sampling) applies.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from spectral.inference.forward import Forward
from spectral.inference.packed import can_pack, run_packed
from spectral.inference.padded import run_padded
from spectral.inference.requests import BatchBudget, Request, Tokens


@dataclass(frozen=True)
class Transcript:
    """A prompt, its response, and what the model computed for them."""

    prompt: Tokens
    response: Tokens
    """Without the end token."""
    logprobs: Sequence[float]
    cut_off: bool
    states: Tensor
    """(layers, tokens, hidden), with a state for every token of the prompt and of the response."""
    entropies: Sequence[float]
    """In nats, of the distribution that each response token was chosen from. Aligned with `logprobs`."""


def transcribe(
    model: Any,
    requests: Sequence[Request],
    ends: Collection[int] = (),
    budget: BatchBudget | None = None,
    on_step: Callable[[], None] = lambda: None,
    *,
    owned: bool = True,
    depth: int | None = None,
) -> Iterator[tuple[int, Transcript]]:
    """Each request's index and transcript, as soon as it is finished. `on_step` follows each forward pass.

    Teacher-forced requests finish in order. A model that a user passes in is not `owned`, and runs as it is:
    with its own attention, and one sequence at a time if it has the user's hooks. With a `depth`, only that
    many blocks run.
    """
    forward = Forward(model, owned=owned, depth=depth)
    if not requests:
        return
    longest = max(request.longest for request in requests)
    budget = budget or BatchBudget(len(requests), len(requests) * longest)
    if not owned and forward.has_user_hooks():
        budget = BatchBudget(1, longest)
    # One request has nothing to share, and the model's own loop is one that a monitor can follow.
    packed = owned and len(requests) > 1 and can_pack(forward) and forward.can_batch(longest)
    indices = {request: at for at, request in enumerate(requests)}
    for one, states in (run_packed if packed else run_padded)(forward, requests, ends, budget, on_step):
        yield (
            indices[one],
            Transcript(one.prompt, one.response, one.logprobs, one.cut_off, states, one.entropies),
        )
        del states  # Or they would outlast the next forward passes.


def teacher_force(
    model: Any, pairs: Sequence[tuple[Tokens, Tokens]], *, scores: bool = True
) -> Iterator[Transcript]:
    """Teacher-forces (prompt, response) pairs through a model that we loaded, in order.

    Without `scores`, their `logprobs` and `entropies` are empty, which saves the LM head's work.
    """
    requests = [Request(prompt, response, scored=scores) for prompt, response in pairs]
    return (transcript for _, transcript in transcribe(model, requests))


def generate(
    model: Any,
    prompts: Sequence[Tokens],
    limits: Sequence[int],
    ends: Collection[int],
    on_token: Callable[[Sequence[Tokens]], None] = lambda responses: None,
) -> list[Transcript]:
    """The greedy response to each prompt, up to its limit or one of the `ends` tokens.

    `on_token` gets the responses so far, after the forward pass over their latest tokens.
    """
    requests = [Request(prompt, limit=limit) for prompt, limit in zip(prompts, limits, strict=True)]

    def on_step() -> None:
        if any(responses := [request.response for request in requests]):
            on_token(responses)

    found = dict(transcribe(model, requests, ends, on_step=on_step))
    return [found[at] for at in range(len(requests))]
