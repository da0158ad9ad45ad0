"""A sequence on its way through a model, and what the model's logits say of its response."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from spectral.inference.memory import SCORED_TOKENS

Tokens = Sequence[int]
_UNKNOWN = -1
"""Stands for a token that the model has yet to choose."""


@dataclass(frozen=True)
class BatchBudget:
    """How many requests may run at once, and how many tokens they may hold between them."""

    requests: int
    tokens: int


class Request:
    """A prompt, and either a `response` for teacher forcing or a `limit` of tokens to generate.

    Generation is greedy, unless `sampling` gives a temperature and a seed.
    """

    def __init__(
        self,
        prompt: Tokens,
        response: Tokens = (),
        limit: int = 0,
        *,
        scored: bool = True,
        sampling: tuple[float, int] | None = None,
    ) -> None:
        self.prompt, self.limit, self.scored = prompt, limit, scored
        self.temperature, seed = sampling or (0.0, 0)
        self.quantiles = np.random.default_rng(seed).random(limit + 1) if sampling else np.zeros(0)
        """One for each token to draw, so that a sample does not depend on what it is batched with."""
        self.tokens = [*prompt, *response]
        self.longest = len(self.tokens) + limit
        self.fed = 0
        """How many of `tokens` have a state. Unlike in transformers' `generate`, the last is fed too."""
        self.logprobs: list[float] = []
        self.entropies: list[float] = []
        self.cut_off = False

    @property
    def unfed(self) -> int:
        """Tokens that have no state yet. A request with none left after a forward pass is finished."""
        return len(self.tokens) - self.fed

    @property
    def response(self) -> list[int]:
        """As far as it has been fed."""
        return self.tokens[len(self.prompt) : self.fed]

    def to_score(self) -> range:
        """The fed positions whose logits are still needed."""
        first = len(self.prompt) - 1 + len(self.logprobs)
        stop = len(self.tokens) if self.limit else len(self.tokens) - 1
        return range(first, min(stop, self.fed) if self.scored else first)

    def next_token(self, position: int) -> int:
        """The token after this position, if it is known."""
        return self.tokens[position + 1] if position + 1 < len(self.tokens) else _UNKNOWN

    def append(self, token: int, logprob: float, entropy: float, ends: Collection[int]) -> None:
        """Keeps the scores of the next response token, and when generating, the token itself."""
        if self.limit:
            if token in ends or len(self.tokens) == self.longest:
                self.cut_off = token not in ends
                return
            self.tokens.append(token)
        self.logprobs.append(logprob)
        self.entropies.append(entropy)


def score(logits: Tensor | None, scored: Sequence[tuple[Request, int]], ends: Collection[int]) -> None:
    """Scores the token after each (request, position), from (len(scored), vocabulary) logits."""
    if logits is None:
        return
    known = torch.tensor([request.next_token(position) for request, position in scored], device=logits.device)
    if any(request.temperature for request, _ in scored):
        known = torch.stack(
            [_next(one, row, token) for (one, _), row, token in zip(scored, logits, known, strict=True)]
        )
    # Each temporary is as wide as the vocabulary, and on a CPU should stay in the processor's cache.
    step = 8 if logits.is_cpu else SCORED_TOKENS
    found = torch.cat([_scores(*part) for part in zip(logits.split(step), known.split(step), strict=True)])
    for (request, _), (token, logprob, entropy) in zip(scored, found.tolist(), strict=True):
        request.append(int(token), logprob, entropy, ends)


def _next(request: Request, logits: Tensor, known: Tensor) -> Tensor:
    """A sampling request's token, by inverse transform sampling; for any other, the `known` one."""
    if not request.temperature:
        return known
    cumulative = (logits.float() / request.temperature).softmax(-1).cumsum(-1)
    return torch.searchsorted(cumulative, cumulative[-1] * request.quantiles[len(request.logprobs)])


def _scores(logits: Tensor, known: Tensor) -> Tensor:
    """(positions, 3): the known or else the likeliest token, its log-probability, and the entropy.

    They share a tensor so that a device is waited for once. Float32 holds ids up to 2²⁴ exactly.
    """
    logits = logits.float()
    # NumPy's argmax is vectorised, and torch's on the CPU is not.
    best = torch.from_numpy(logits.numpy().argmax(-1)) if logits.is_cpu else logits.argmax(-1)
    tokens = torch.where(known == _UNKNOWN, best, known)
    logprobs = logits.log_softmax(-1)
    chosen = logprobs.gather(1, tokens[:, None])[:, 0]
    # Below this, a probability adds nothing to the sum, is slow to compute, and at -inf would give NaN.
    logprobs.clamp_(min=-60.0)
    return torch.stack([tokens.float(), chosen, -logprobs.exp().mul_(logprobs).sum(-1)], 1)
