"""A reconstruction of the "crystallized" model (Spectral Depth Theory §2.1, §5.1) on GPT-NeoX."""

import numpy as np
import torch
from sklearn.utils.extmath import svd_flip
from transformers import GPTNeoXConfig, GPTNeoXModel
from transformers.initialization import no_init_weights

from spectral.corpus.cooccurrence import count_pairs
from spectral.corpus.lanczos import top_singular
from spectral.corpus.protocol import CONTEXT, EMBEDDING_WINDOW, HEADS, WEIGHT_SCALE, WIDTH
from spectral.corpus.words import Ids


def embeddings(train: Ids, size: int) -> torch.Tensor:
    """`(size, WIDTH)`: a word's direction is its row of U·S for log(1 + co-occurrence).

    Its length is log(1 + count)/√WIDTH. The final norm gives states a length of √WIDTH, so a logit is
    log(1 + count) times a cosine, and cosines of 1 would be the unigram model. No scale is fitted.
    """
    pairs = count_pairs([train], size, EMBEDDING_WINDOW)
    matrix = (pairs + pairs.T).log1p()
    modes = svd_flip(None, top_singular(matrix, WIDTH)[1].copy(), u_based_decision=False)[1]
    directions = torch.nn.functional.normalize(torch.from_numpy(matrix @ modes.T))
    lengths = torch.from_numpy(np.log1p(np.bincount(train, minlength=size))) / WIDTH**0.5
    return (directions * lengths[:, None]).float()


def eigenbasis(table: torch.Tensor) -> torch.Tensor:
    """The eigenvectors of EᵀE as rows, strongest first. Signs matter to the MLP, so they are fixed."""
    vectors = torch.linalg.eigh(table.double().T @ table.double()).eigenvectors.T.flip(0)
    return torch.from_numpy(svd_flip(None, vectors.numpy(), u_based_decision=False)[1]).float()


@torch.no_grad()
def random_model(table: torch.Tensor, depth: int, generator: torch.Generator) -> GPTNeoXModel:
    """Stock random layers over `table`, drawn in order: a shallower model is a deeper one's start."""
    config = GPTNeoXConfig(
        vocab_size=len(table),
        hidden_size=WIDTH,
        num_attention_heads=HEADS,
        intermediate_size=4 * WIDTH,
        num_hidden_layers=depth,
        max_position_embeddings=CONTEXT,
        rope_parameters={"rope_type": "default", "rope_theta": 10_000.0, "partial_rotary_factor": 1.0},
        use_parallel_residual=False,
        use_cache=False,
    )
    with no_init_weights():
        model = GPTNeoXModel(config)
    model.embed_in.weight.copy_(table)
    for module in model.modules():
        if isinstance(module, torch.nn.Linear):
            module.weight.normal_(0, WEIGHT_SCALE, generator=generator)
            module.bias.zero_()
        elif isinstance(module, torch.nn.LayerNorm):
            module.reset_parameters()
    return model.eval().requires_grad_(False)


def crystallize(
    table: torch.Tensor, depth: int, generator: torch.Generator, strength: float = 1.0
) -> GPTNeoXModel:
    """Layer i reads and writes in the eigenbasis, rolled by i·WIDTH/depth; `strength` scales what it writes.

    Three quarters of the MLP stay random, and the spectral weights have the size of the random ones.
    """
    model = random_model(table, depth, generator)
    modes = eigenbasis(table) * WEIGHT_SCALE * WIDTH**0.5
    for index, layer in enumerate(model.layers):
        basis = modes.roll(-(index * WIDTH // depth), dims=0)
        # GPT-NeoX keeps each head's query, key and value rows together.
        layer.attention.query_key_value.weight.view(HEADS, 3, -1, WIDTH).copy_(
            basis.view(HEADS, 1, -1, WIDTH)
        )
        layer.attention.dense.weight.copy_(basis.T).mul_(strength)
        layer.mlp.dense_h_to_4h.weight[:WIDTH] = basis
        layer.mlp.dense_4h_to_h.weight[:, :WIDTH] = basis.T
        layer.mlp.dense_4h_to_h.weight.mul_(strength)
    return model
