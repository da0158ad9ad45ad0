"""Seeded sampling draws from the tempered distribution, whatever it is batched with."""

import numpy as np
import pytest
import torch
from tiny import tiny_model

from spectral.inference import decoding
from spectral.inference.requests import BatchBudget, Request, score

PROMPT = list(range(5, 25))


def test_tokens_follow_the_tempered_distribution_and_keep_their_untempered_scores():
    logits = torch.tensor([1.0, -torch.inf, 0.0, 2.0])
    requests = [Request([0], limit=1, sampling=(0.7, seed)) for seed in range(4000)]
    score(logits.expand(len(requests), -1), [(request, 0) for request in requests], ())
    tokens = [request.tokens[-1] for request in requests]
    np.testing.assert_allclose(np.bincount(tokens) / len(tokens), (logits / 0.7).softmax(0), atol=0.02)
    assert 1 not in tokens
    np.testing.assert_allclose(
        [one.logprobs[0] for one in requests], logits.log_softmax(0)[tokens], rtol=1e-5
    )


@pytest.mark.parametrize("family", ["llama", "falcon"])
def test_a_sample_depends_on_its_seed_alone_and_leaves_a_greedy_neighbour_greedy(family):
    model = tiny_model(family)

    def responses(samplings, budget=None):
        requests = [Request(PROMPT, limit=40, sampling=sampling) for sampling in samplings]
        found = dict(decoding.transcribe(model, requests, budget=budget))
        return [tuple(found[at].response) for at in range(len(requests))]

    samplings = [None, (1.0, 0), (1.0, 1), (0.5, 1)]
    alone = [responses([sampling])[0] for sampling in samplings]
    assert len(set(alone)) == 4
    assert responses(samplings) == responses(samplings, BatchBudget(4, 100)) == alone
