"""Timing a generation with and without a way of getting α for every token."""

import copy
import time
import timeit
from collections import defaultdict
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec

import alternatives
import pytest
import torch
from clock import seconds_of
from transformers import DynamicCache

import spectral
from spectral.evidence.timings import MONITOR, OURS, PAPERS_TOKENS, PLAIN, RECIPE, WHOLE
from spectral.live.following import Follower
from spectral.models.capture import cache_keyword, capturing, decoder

PROMPT_TOKENS = 24
HIDDEN_STATES = "output_hidden_states and svdvals"
NNSIGHT = "nnsight's cache and svdvals"


class Stopwatch:
    """The seconds that each contestant spends on α, round by round."""

    def __init__(self):
        self.inside = defaultdict(list)

    def time(self, name, work):
        self.inside[name].append(seconds_of(work))


@contextmanager
def hooks_timed():
    """The host's time in each call to the monitor. A GPU's own share shows in the whole run's time."""
    calls = []

    def timed(method):
        def call(*args):
            start = time.perf_counter()
            result = method(*args)
            calls.append(time.perf_counter() - start)
            return result

        return call

    hooks = [(spectral.Monitor, name) for name in ("_before", "_receive", "_after")] + [
        (Follower, "_overhear")
    ]
    with pytest.MonkeyPatch.context() as patch:
        for owner, name in hooks:
            patch.setattr(owner, name, timed(getattr(owner, name)))
        yield calls


def hook_seconds():
    """What torch takes to call a hook, which a clock inside the hook cannot see."""
    module, x = torch.nn.Identity(), torch.zeros(1)
    bare = min(timeit.repeat(lambda: module(x), number=200))
    with capturing([module], lambda *_: None):
        return (min(timeit.repeat(lambda: module(x), number=200)) - bare) / 200


def race_monitors(race, model, name, *, batch, tokens, rounds, tokenizer=None, rivals=True, **watching):
    ids = torch.randint(100, 1000, (batch, PROMPT_TOKENS), generator=torch.Generator().manual_seed(0))
    inputs = {"input_ids": ids.to(model.device), "attention_mask": torch.ones_like(ids, device=model.device)}
    options = {"min_new_tokens": tokens, "max_new_tokens": tokens, "do_sample": True, "pad_token_id": 0}
    clock, dispatch, blocks = Stopwatch(), hook_seconds(), decoder(model)[1]

    def generate(**more):
        torch.manual_seed(0)
        return model.generate(**inputs, **options, **more)

    def ours():
        with hooks_timed() as calls, spectral.Monitor(model, **watching) as monitor:
            generate()
        clock.time(OURS, lambda: monitor.alpha)
        clock.inside[OURS][-1] += sum(calls) + len(calls) * dispatch

    def hidden_states():
        steps = generate(output_hidden_states=True, return_dict_in_generate=True).hidden_states
        clock.time(HIDDEN_STATES, lambda: alternatives.stock_windows(alternatives.stacked(steps)))

    def recipe():
        caught = defaultdict(list)
        with capturing(blocks, lambda layer, states: caught[layer].append(states)):
            generate()
        layers = [torch.cat(steps, 1) for steps in caught.values()]
        windows = [row for layer in layers for sequence in layer for row in sequence.unfold(0, 10, 1).mT]
        clock.time(RECIPE, lambda: alternatives.recipe(windows))

    contestants = {PLAIN: generate}
    if rivals:
        contestants |= {HIDDEN_STATES: hidden_states, RECIPE: recipe}
    if rivals and tokenizer and find_spec("nnsight"):
        contestants[NNSIGHT] = with_nnsight(model, tokenizer, inputs | options, clock)
    if rivals and batch == 1:
        # §5.4's own figure is for one SVD a layer on a whole inference, with no windows.
        whole = torch.randn(len(blocks), PAPERS_TOKENS, model.config.hidden_size, device=model.device)
        contestants[WHOLE] = lambda: alternatives.recipe(whole)
    with spectral.Monitor(model) as warm:
        model.generate(**inputs, max_new_tokens=2, pad_token_id=0)
    assert warm.alpha.isfinite().any()
    race(
        MONITOR,
        ours,
        contestants,
        rounds=rounds,
        warm_up=False,
        model=name,
        batch=batch,
        tokens=tokens,
        layers=len(watching.get("layers", blocks)),
        window=watching.get("window", 10),
        live="on_step" in watching,
        inside=clock.inside,
    )


def twin_of(model):
    """Modules of its own around the same weights."""
    return copy.deepcopy(model, {id(weight): weight for weight in model.parameters()})


@torch.no_grad()
def step_by_step(model, *, batch, tokens):
    """The seconds of two decode loops that take turns at every step. One is monitored, then read."""
    clock, models = Stopwatch(), {PLAIN: twin_of(model), OURS: twin_of(model)}
    ids = torch.randint(
        100, 1000, (batch, PROMPT_TOKENS + tokens), generator=torch.Generator().manual_seed(0)
    )
    caches = {name: DynamicCache(config=model.config) for name in models}
    keyword = cache_keyword(model)
    with spectral.Monitor(models[OURS]) as monitor:
        for step, new in enumerate(ids.to(model.device).split([PROMPT_TOKENS] + [1] * tokens, 1)):
            for name in list(models)[:: 1 if step % 2 else -1]:
                clock.time(name, partial(models[name], new, logits_to_keep=1, **{keyword: caches[name]}))
    clock.time(OURS, lambda: monitor.alpha)
    return {name: sum(times) for name, times in clock.inside.items()}


def with_nnsight(model, tokenizer, arguments, clock):
    import nnsight

    twin = twin_of(model)  # It replaces every module's `forward`.
    wrapped = nnsight.TransformersModel(twin, task="text-generation", tokenizer=tokenizer)
    first = next(name for name, module in twin.named_modules() if module is decoder(twin)[1][0])
    blocks = list(wrapped.get(first.removesuffix(".0")))

    def run():
        torch.manual_seed(0)
        with wrapped.generate(**arguments) as tracer:
            cache = tracer.cache(modules=blocks, device=None)
        layers = (torch.cat(cache[block.path].output, 1) for block in blocks)
        clock.time(NNSIGHT, lambda: alternatives.stock_windows(layers))

    return run
