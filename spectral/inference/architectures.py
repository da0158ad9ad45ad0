"""Finding a causal LM's decoder blocks, and what else differs between architectures."""

import inspect
from typing import Any

import torch
from torch import nn

from spectral.errors import SpectralError

CACHE_NAMES = ("cache", "past_key_values", "cache_params")
"""The argument's name differs between transformers releases and architectures."""
_REFUSED = {
    "rwkv": ("RWKV", "its state reads padding as text, and it keeps no cache that can be followed"),
    "recurrent_gemma": ("RecurrentGemma", "its blocks keep their state inside the model, not in a cache"),
    "gemma3n": ("Gemma 3n", "each block gives several streams, so a token has no single hidden state"),
}
"""By the start of the config's `model_type`: the architecture's name, and the reason."""


def require_measurable(config: Any) -> None:
    """Refuses the architectures whose numbers would be wrong. It needs no weights."""
    for prefix, (name, reason) in _REFUSED.items():
        if config.model_type.startswith(prefix):
            raise SpectralError(
                f"The {name} architecture ({config.model_type}) cannot be measured: {reason}."
            )


def causal_lm(model: Any) -> Any:
    """The transformers model itself, inside any adapter or compiled wrapper."""
    from transformers import GenerationMixin, PreTrainedModel

    for module in model.modules() if isinstance(model, nn.Module) else ():
        if isinstance(module, PreTrainedModel) and isinstance(module, GenerationMixin):
            if module.config.is_encoder_decoder:
                break
            return module
    raise SpectralError(f"{type(model).__name__} is not a transformers causal language model.")


def decoder(model: Any) -> tuple[nn.Module, list[nn.Module]]:
    """The module that runs the blocks, and the blocks."""
    require_measurable(model.config)
    count = model.config.get_text_config().num_hidden_layers
    # A model that also reads images may have as many blocks in its vision tower, so the decoder comes first.
    for root in (model.get_decoder(), model):
        for module in root.modules():
            for child in module.children():
                if isinstance(child, nn.ModuleList) and len(child) == count:
                    return module, list(child)
    raise SpectralError(f"Cannot find the {count} decoder blocks of {type(model).__name__}.")


def final_stages(model: Any) -> list[nn.Module]:
    """What a generative model runs last: any encoder-decoder's decoder, and the LM head."""
    if not hasattr(model, "get_output_embeddings"):  # Adapters and compiled models pass this on.
        return []
    last = model.get_decoder() if getattr(model.config, "is_encoder_decoder", False) else None
    return [stage for stage in (last, model.get_output_embeddings()) if stage is not None]


def model_blocks(model: nn.Module) -> list[nn.Module]:
    """The blocks of any transformers model, inside any wrapper. An encoder-decoder gives its encoder's."""
    from transformers import PreTrainedModel

    inner = next((module for module in model.modules() if isinstance(module, PreTrainedModel)), None)
    if inner is None:
        raise SpectralError(
            f"{type(model).__name__} holds no transformers model. Name what to measure with modules=."
        )
    if getattr(inner.config, "is_encoder_decoder", False):
        inner = inner.get_encoder()
    elif inner.can_generate():
        return decoder(inner)[1]
    stacks: dict[str, nn.ModuleList] = {}
    for name, module in inner.named_modules():
        if isinstance(module, nn.ModuleList) and not any(name.startswith(f"{outer}.") for outer in stacks):
            stacks[name] = module
    # Where no list has the stated length, the model has stages (ResNet), towers (CLIP) or shared layers.
    count = getattr(inner.config, "num_hidden_layers", None)
    chosen = [stack for stack in stacks.values() if len(stack) == count] or stacks.values()
    if blocks := [block for stack in chosen for block in stack]:
        return blocks
    raise SpectralError(f"Cannot find the blocks of {type(inner).__name__}.")


def input_device(model: Any) -> torch.device:
    """Where token ids go, and so where every block's states are gathered."""
    embedding = model.get_input_embeddings()
    # Weights that accelerate has offloaded are on no device until its hook fetches them.
    return (
        torch.device(embedding._hf_hook.execution_device)
        if embedding.weight.is_meta
        else embedding.weight.device
    )


def cache_keyword(model: Any) -> str:
    """The argument by which this model takes its cache."""
    accepted = inspect.signature(model.forward).parameters
    return next((name for name in CACHE_NAMES if name in accepted), CACHE_NAMES[0])


def context_length(config: Any) -> int:
    """The most tokens in a sequence that is measured, by a text config."""
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope" and (short := rope.get("original_max_position_embeddings")):
        # Past this length LongRoPE changes every position's encoding, so one sequence would move its batch.
        return int(short)
    stated = (getattr(config, name, None) for name in ("max_position_embeddings", "max_seq_len"))
    return int(next(filter(None, stated), 2**20))


def precision_name(dtype: torch.dtype) -> str:
    """The name that the options and the manifests use, such as `float16`."""
    return str(dtype).removeprefix("torch.")


def norm_kind(model: Any) -> str:
    """`RMSNorm`, `LayerNorm` or `other`, by what the first block holds."""
    names = {type(module).__name__ for module in decoder(model)[1][0].modules()}
    return next((kind for kind in ("RMSNorm", "LayerNorm") if any(kind in name for name in names)), "other")
