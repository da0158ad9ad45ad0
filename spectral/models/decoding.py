"""Batched greedy decoding, and reading given text, with every block's output kept.

The model is called directly, so nothing in its generation config (a repetition penalty, sampling) applies.
"""

import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from spectral.models.attention import quick_attention
from spectral.models.cache import RowCache, attends_only
from spectral.models.capture import cache_keyword, capturing, causal_lm, decoder, input_device

Tokens = Sequence[int]
Fed = Callable[[Sequence[Tokens]], None]
"""Called with the responses so far, each time that their latest tokens have been fed."""
_PASS_TOKENS = 1024
"""Tokens in one forward pass over text: enough to keep the processor busy, and few enough for its logits."""


@dataclass(frozen=True)
class Transcript:
    prompt: Tokens
    response: Tokens
    """Without the end token."""
    logprobs: Sequence[float]
    cut_off: bool
    states: Tensor
    """(layers, tokens, hidden), with a state for every token of the prompt and of the response."""
    entropies: Sequence[float] = ()
    """In nats, of the distribution that each response token was chosen from. Aligned with `logprobs`."""


class _Feeder:
    """One forward pass at a time, in whatever arguments this architecture takes."""

    def __init__(self, model: Any) -> None:
        self.model = causal_lm(model)
        self.device = input_device(self.model)
        self.blocks = decoder(self.model)[1]
        self._accepted = inspect.signature(self.model.forward).parameters
        self._cache_name = cache_keyword(self.model)
        # Padding is only sound where position ids can undo it and no recurrent state has read it.
        self.batches = "position_ids" in self._accepted and attends_only(self.model.config)
        self.quick = False
        self.cache: Any = None
        self._outputs: list[Tensor] = []

    @contextmanager
    def running(self) -> Iterator[None]:
        training = [module for module in self.model.modules() if module.training]
        self.model.eval()
        try:
            with torch.inference_mode(), capturing(self.blocks, lambda _, out: self._outputs.append(out)):
                yield
        finally:
            for module in training:
                module.training = True

    def feed(self, ids: Tensor, pads: Sequence[int], past: int, logits: int) -> tuple[Tensor, Tensor]:
        """For left-padded ids, the last `logits` log-probabilities and (batch, layers, tokens, hidden)."""
        first = torch.tensor(pads, device=self.device)[:, None]
        columns = torch.arange(past + ids.shape[1], device=self.device)
        optional = {
            "attention_mask": (columns >= first).long() if any(pads) else None,
            "position_ids": (columns[past:] - first).clamp(min=0),
            "logits_to_keep": logits,
        }
        arguments = {name: value for name, value in optional.items() if name in self._accepted}
        output = self.model(input_ids=ids, use_cache=True, **{self._cache_name: self.cache}, **arguments)
        self.cache = getattr(output, self._cache_name)
        states = torch.stack([out.to(self.device) for out in self._outputs], 1)
        self._outputs.clear()
        return output.logits[:, -logits:].to(self.device).log_softmax(-1, dtype=torch.float32), states

    def padded(self, sequences: Sequence[Tokens]) -> tuple[Tensor, list[int]]:
        width = max(map(len, sequences))
        pads = [width - len(sequence) for sequence in sequences]
        rows = [[0] * pad + list(sequence) for pad, sequence in zip(pads, sequences, strict=True)]
        return torch.tensor(rows, device=self.device), pads

    def passes(self, lengths: Sequence[int]) -> Iterator[slice]:
        """Runs of neighbours that fit one pass. Sorted lengths waste the least on padding."""
        start = 0
        for stop in range(1, len(lengths) + 1):
            grown = lengths[start : stop + 1]
            if stop == len(lengths) or not self.batches or max(grown) * len(grown) > _PASS_TOKENS:
                yield slice(start, stop)
                start = stop


def read(model: Any, pairs: Sequence[tuple[Tokens, Tokens]], *, scores: bool = True) -> Iterator[Transcript]:
    """Transcripts of given (prompt, response) pairs, in order. The model is left as it was.

    Without `scores`, their `logprobs` and `entropies` are empty, which saves the output layer's work.
    """
    feeder = _Feeder(model)
    for group in feeder.passes([len(prompt) + len(response) for prompt, response in pairs]):
        with feeder.running():
            transcripts = _read_pass(feeder, pairs[group], scores)
        yield from transcripts


def _read_pass(feeder: _Feeder, pairs: Sequence[tuple[Tokens, Tokens]], scored: bool) -> list[Transcript]:
    ids, pads = feeder.padded([[*prompt, *response] for prompt, response in pairs])
    width = ids.shape[1]
    scored_from = width - max(len(response) for _, response in pairs) * scored - 1
    following = ids.roll(-1, 1)[..., None]
    logprobs = torch.zeros(ids.shape, device=feeder.device)
    entropies = torch.zeros_like(logprobs)
    feeder.cache, states = None, None
    step = _PASS_TOKENS if feeder.batches else width
    for start in range(0, width, step):
        stop = min(start + step, width)
        count = max(1, stop - max(start, scored_from))
        scores, new = feeder.feed(ids[:, start:stop], pads, start, count)
        logprobs[:, stop - count : stop] = scores.gather(2, following[:, stop - count : stop])[..., 0]
        entropies[:, stop - count : stop] = _entropy(scores)
        states = new.new_empty(*new.shape[:2], width, new.shape[3]) if states is None else states
        states[:, :, start:stop] = new
    assert states is not None
    return [
        Transcript(
            prompt,
            response,
            logprobs[row, -len(response) - 1 : -1].tolist() if scored else [],
            False,
            states[row, :, pad:],
            entropies[row, -len(response) - 1 : -1].tolist() if scored else [],
        )
        for row, ((prompt, response), pad) in enumerate(zip(pairs, pads, strict=True))
    ]


def generate(
    model: Any,
    prompts: Sequence[Tokens],
    limits: Sequence[int],
    ends: Collection[int],
    fed: Fed = lambda responses: None,
) -> list[Transcript]:
    """The greedy response to each prompt, up to its limit or one of the `ends` tokens."""
    feeder = _Feeder(model)
    with feeder.running(), quick_attention(feeder.model) as feeder.quick:
        if feeder.batches:
            return _generate(feeder, prompts, limits, ends, fed)
        return [
            _generate(feeder, [one], [most], ends, fed)[0] for one, most in zip(prompts, limits, strict=True)
        ]


def _generate(
    feeder: _Feeder,
    prompts: Sequence[Tokens],
    limits: Sequence[int],
    ends: Collection[int],
    fed: Fed,
) -> list[Transcript]:
    count, width, most = len(prompts), max(map(len, prompts)), max(limits)
    starts = [width - len(prompt) for prompt in prompts]
    cache = None
    if feeder.batches:
        cache = RowCache(len(feeder.blocks), count, width, width + most, keys_by_feature=feeder.quick)
    feeder.cache, states, best = cache, None, []
    for group in feeder.passes([len(prompt) for prompt in prompts]):
        ids, pads = feeder.padded(prompts[group])
        if cache is not None:
            cache.show(group, min(starts[group]), min(starts[group]))
        scores, new = feeder.feed(ids, pads, 0, 1)
        states = new.new_empty(count, new.shape[1], width + most, new.shape[3]) if states is None else states
        states[group, :, width - ids.shape[1] : width] = new
        best += _best(scores)
    assert states is not None

    responses: list[list[int]] = [[] for _ in prompts]
    logprobs: list[list[float]] = [[] for _ in prompts]
    entropies: list[list[float]] = [[] for _ in prompts]
    cut_off = [False] * count
    rows = list(range(count))  # The sequence in each row of the cache.
    for step in range(most + 1):
        for slot in reversed(range(len(rows))):
            row, (token, logprob, entropy) = rows[slot], best[slot]
            if token not in ends and step < limits[row]:
                responses[row].append(token)
                logprobs[row].append(logprob)
                entropies[row].append(entropy)
                continue
            cut_off[row] = token not in ends and limits[row] > 0
            rows[slot] = rows[-1]
            rows.pop()
            if cache is not None and slot < len(rows):
                cache.move(len(rows), slot, width + step)
        if not rows:
            break
        start = min(starts[row] for row in rows)
        if cache is not None:
            cache.show(slice(0, len(rows)), start, width + step)
        # Unlike in `generate`, the last token is fed too, so that it has a state.
        ids = torch.tensor([responses[row][-1:] for row in rows], device=feeder.device)
        scores, new = feeder.feed(ids, [starts[row] - start for row in rows], width + step - start, 1)
        states[:, :, width + step].index_copy_(0, torch.tensor(rows, device=feeder.device), new[:, :, 0])
        best = _best(scores)
        fed(responses)
    return [
        Transcript(
            prompts[row],
            said,
            logprobs[row],
            cut_off[row],
            states[row, :, starts[row] : width + len(said)],
            entropies[row],
        )
        for row, said in enumerate(responses)
    ]


def _best(scores: Tensor) -> list[tuple[int, float, float]]:
    last = scores[:, -1]
    # NumPy's argmax is vectorised, and torch's on the CPU is not.
    tokens = torch.from_numpy(last.numpy().argmax(-1)) if last.is_cpu else last.argmax(-1)
    return list(
        zip(
            tokens.tolist(),
            last.gather(1, tokens[:, None])[:, 0].tolist(),
            _entropy(last).tolist(),
            strict=True,
        )
    )


def _entropy(logprobs: Tensor) -> Tensor:
    # A token that cannot come has a log-probability of -inf, and zero times that is NaN.
    return -torch.linalg.vecdot(logprobs.exp(), logprobs.clamp(min=torch.finfo(logprobs.dtype).min))
