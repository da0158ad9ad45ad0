"""Sequence packing: the same results as one sequence alone, and the savings that they are for."""

import random
from collections import Counter

import numpy as np
import pytest
import torch
from architectures import ARCHITECTURES, build, tiny_config
from decoded import ENDS, check, check_greedy, limit_passes, passes_of, prompts_of
from tiny import tiny_model
from transformers import AutoModelForCausalLM

from spectral.inference import decoding, kernels, packed
from spectral.inference.forward import Forward
from spectral.inference.kv_cache import PagedKVCache
from spectral.inference.requests import BatchBudget, Request


@pytest.fixture(autouse=True)
def poisoned_cache(monkeypatch):
    """A slot holds NaN until it is written and after it is freed, so reading one shows."""
    store, allocate = PagedKVCache.store, PagedKVCache.allocate

    def poisoned_store(cache, name, *rest):
        return cache._stores[name] if name in cache._stores else store(cache, name, *rest).fill_(torch.nan)

    @torch.inference_mode()
    def poisoned_allocate(cache, tokens):
        slots = allocate(cache, tokens)
        for stored in cache._stores.values():
            stored[:, slots] = torch.nan
        return slots

    monkeypatch.setattr(PagedKVCache, "store", poisoned_store)
    monkeypatch.setattr(PagedKVCache, "allocate", poisoned_allocate)


@pytest.fixture
def kernels_used(monkeypatch):
    used = Counter()

    class Counted(kernels.InPlaceKernel):
        def __init__(self, segments, shape, shared):
            used["with a dense prefix" if shared else "in place"] += 1
            super().__init__(segments, shape, shared)

    monkeypatch.setattr(packed, "InPlaceKernel", Counted)
    return used


def few_shot(shared, *lengths):
    examples, *questions = prompts_of(shared, *lengths)
    return [examples + question for question in questions]


def generated(model, prompts, limit, budget, ends=ENDS):
    """The transcripts in order, each checked, and how many tokens each pass had."""
    with passes_of(model) as passes:
        found = dict(decoding.transcribe(model, [Request(one, limit=limit) for one in prompts], ends, budget))
    for transcript in found.values():
        check_greedy(model, transcript, limit, ends)
    return [found[at] for at in range(len(prompts))], [shape.numel() for shape in passes]


@pytest.mark.parametrize("family", packed.FAMILIES)
def test_each_listed_family_shares_a_prefix_and_equals_one_sequence_alone(family):
    """With a short window wherever the config has a place for one, whether or not the model heeds it."""
    if family in ARCHITECTURES:
        config = tiny_config(family)
        if hasattr(config, "sliding_window"):
            config.sliding_window = 8
        if family == "granitemoehybrid":
            config.layer_types = config.layer_types[1:2] * config.num_hidden_layers
        torch.manual_seed(0)
        model = AutoModelForCausalLM.from_config(config).eval()
    else:
        model = tiny_model(family)
    _, passes = generated(model, few_shot(20, 3, 9), 3, BatchBudget(2, 1000), ends=())
    assert passes == [20 + 3 + 9, 2, 2, 2]


def test_a_listed_family_with_recurrent_layers_is_not_packed():
    model = AutoModelForCausalLM.from_config(tiny_config("granitemoehybrid"))
    assert not packed.can_pack(Forward(model, owned=True))


def test_any_other_model_keeps_its_own_attention():
    class Changed(type(tiny_model())):
        pass

    eager = tiny_model()
    eager.set_attn_implementation("eager")
    for model in (build("gemma2"), build("lfm2"), eager, Changed(tiny_model().config)):
        assert not packed.can_pack(Forward(model, owned=True))


def test_a_prefix_is_fed_once_and_no_padding_ever(kernels_used):
    model = tiny_model()
    transcripts, passes = generated(model, few_shot(150, 3, 30, 8, 17, 5, 11), 12, BatchBudget(3, 1000))
    assert sum(passes) == 150 + sum(one.states.shape[1] - 150 for one in transcripts)
    assert kernels_used["with a dense prefix"] and kernels_used["in place"]

    pairs = [(one.prompt, one.response) for one in transcripts] + [(one, []) for one in prompts_of(2, 41)]
    with passes_of(model) as reading:
        read = list(decoding.teacher_force(model, pairs))
    assert reading == [(1, sum(passes) + 2 + 41)]
    assert [(one.prompt, one.response) for one in read] == pairs
    for transcript in read:
        check(model, transcript)


def test_a_request_that_ends_is_replaced_at_once():
    requests = [
        Request(prompt, limit=limit)
        for prompt, limit in zip(prompts_of(5, 6, 7, 8), (9, 1, 2, 1), strict=True)
    ]
    with passes_of(model := tiny_model()) as passes:
        order = [at for at, _ in decoding.transcribe(model, requests, (), BatchBudget(2, 1000))]
    assert order == [1, 2, 3, 0]
    assert [shape[1] for shape in passes] == [5 + 6, 2, 1 + 7, 2, 2, 1 + 8, 2, 1, 1, 1]


def test_short_responses_let_more_requests_in_than_their_limits_would():
    requests, running = [Request(prompt, limit=200) for prompt in prompts_of(*[6] * 40)], []

    def on_step():
        running.append(sum(0 < request.fed < len(request.tokens) for request in requests))

    list(decoding.transcribe(tiny_model(), requests, range(100), BatchBudget(40, 500), on_step))
    assert max(running) > 3 * (500 // 206)


def test_a_preempted_request_is_prefilled_again_and_goes_on():
    """The first responses end at once, which promises free slots that the others then outgrow."""
    model, (curt, *others) = tiny_model(), prompts_of(*[5] * 7)
    ends = decoding.generate(model, [curt], [1], ())[0].response
    transcripts, passes = generated(model, [curt] * 20 + others, 40, BatchBudget(6, 160), ends)
    assert sum(passes) > sum(one.states.shape[1] for one in transcripts), "no request was read twice"


@pytest.mark.parametrize("seed", range(8))
def test_any_mix_of_requests_in_any_budget(seed, monkeypatch):
    rng = random.Random(seed)
    limit_passes(monkeypatch, rng.choice([7, 32, 1024]))
    monkeypatch.setattr(packed, "_DENSE_PREFIX", rng.choice([1, 256]))
    if seed % 2:  # As on a GPU.
        monkeypatch.setattr(
            packed, "InPlaceKernel", lambda group, shape, _: kernels.GatheredKernel(group, shape)
        )
    model = tiny_model("mistral", layers=2, sliding_window=rng.choice([None, 5, 40]))
    starts = [[], *prompts_of(13, 35)]
    requests = []
    for _ in range(10):
        prompt = rng.choice(starts) + rng.choices(range(30, 33), k=rng.choice([1, 2, 25]))
        given = rng.choices(range(600), k=rng.randrange(9))
        requests.append(
            Request(prompt, given) if rng.random() < 0.3 else Request(prompt, limit=rng.randint(1, 20))
        )
    found = dict(
        decoding.transcribe(model, requests, ENDS, BatchBudget(rng.randint(2, 9), rng.choice([0, 150, 999])))
    )
    for at, request in enumerate(requests):
        check_greedy(model, found[at], request.limit, ENDS) if request.limit else check(model, found[at])


def test_texts_that_are_read_whole_store_no_keys_and_few_states(monkeypatch):
    limit_passes(monkeypatch, 64)
    stored, store = {}, PagedKVCache.store
    monkeypatch.setattr(
        PagedKVCache, "store", lambda cache, name, *rest: stored.setdefault(name, store(cache, name, *rest))
    )
    assert (
        len(list(decoding.teacher_force(tiny_model(), [(one, []) for one in prompts_of(*[20] * 40)]))) == 40
    )
    assert list(stored) == ["states"] and stored["states"].shape[1] < 200


def test_one_requests_nan_reaches_no_other():
    model, prompts = tiny_model(), prompts_of(9, 4, 14)
    with torch.no_grad():
        model.get_input_embeddings().weight[prompts[0][0]] = torch.nan
    spoilt, *others = decoding.generate(model, prompts, [4] * 3, ())
    assert spoilt.states.isnan().all()
    for transcript in others:
        check(model, transcript)


@pytest.mark.parametrize("prefix", [[4, 5, 6], [8, 4, 5]], ids=["consecutive", "scattered"])
def test_a_shared_prefix_is_read_wherever_it_lies(prefix):
    draw = torch.Generator().manual_seed(0)
    query, keys, values = (torch.randn(shape, generator=draw) for shape in [(2, 2, 4), (1, 9, 4), (1, 9, 4)])
    segments = [kernels.Segment(at, 1, np.array([*prefix, at]), 3) for at in range(2)]
    shape = kernels.LayerShape(query.device, 2, 1, 9, 4, None)
    found = kernels.InPlaceKernel(segments, shape, 3)(query, keys, values, 0.5)
    torch.testing.assert_close(found, kernels.GatheredKernel(segments, shape)(query, keys, values, 0.5))
