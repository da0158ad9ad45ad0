"""One forward pass of a causal LM, which hands over each block's output and leaves the model as it was."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from spectral.errors import SpectralError
from spectral.inference.architectures import cache_keyword, causal_lm, decoder, input_device
from spectral.inference.blocks import capturing
from spectral.inference.wrapping import CALL, evaluating, in_this_thread

_EXTRA_OUTPUTS = ("output_attentions", "output_hidden_states", "output_router_logits")
"""A checkpoint's config may have kept these from training. The router's loss fails on a decode step."""
_WITHOUT_CUDNN = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
"""cuDNN's attention plans anew for every shape, and each decode step has a new one."""


class _NoLogitsWanted(Exception):
    """Ends a forward pass before its LM head."""


class Forward:
    """Calls a model with whatever arguments its architecture takes.

    `owned` is for a model that we loaded. Any other may be in use in another thread, and runs as it is.
    With a `depth`, a pass ends after that many blocks, and gives no logits.
    """

    def __init__(self, model: Any, *, owned: bool, depth: int | None = None) -> None:
        self.model, self.owned = causal_lm(model), owned
        self.config = self.model.config.get_text_config()
        self.device = input_device(self.model)
        self.blocks, self._depth = list(decoder(self.model)[1])[:depth], depth
        self.accepted = inspect.signature(self.model.forward).parameters
        self._cache_name = cache_keyword(self.model)
        self._modules = list(self.model.modules())
        self._overrides = {name: False for name in _EXTRA_OUTPUTS if getattr(self.config, name, False)}

    def __call__(
        self,
        ids: Tensor,
        logits_at: Sequence[int],
        keep: Callable[[int, Tensor], None],
        *,
        positions: Tensor | None = None,
        mask: Tensor | None = None,
        cache: Any = None,
        use_cache: bool = False,
    ) -> tuple[Tensor | None, Any]:
        """The logits at these indices of the flattened (batch, tokens) ids, and the KV cache.

        `keep` gets each layer's number and its (batch, tokens, hidden) output.
        """
        optional = {"attention_mask": mask, "position_ids": positions, self._cache_name: cache}
        arguments = {name: value for name, value in optional.items() if name in self.accepted}
        layers, logits = iter(range(len(self.blocks))), None

        def receive(states: Tensor) -> None:
            keep(layer := next(layers), states)
            if layer + 1 == self._depth:
                raise _NoLogitsWanted

        with self._evaluating(logits_at), capturing(self.blocks, receive), suppress(_NoLogitsWanted):
            output = self.model(input_ids=ids, use_cache=use_cache, **arguments, **self._overrides)
            logits, cache = output.logits.flatten(0, 1), getattr(output, self._cache_name, None)
            if len(logits) != len(logits_at):  # The model multiplies by its LM head without calling it.
                logits = logits[list(logits_at)]
        if skipped := len(list(layers)):
            raise SpectralError(f"{skipped} of the model's {len(self.blocks)} blocks were not seen to run.")
        return logits if logits_at else None, cache

    @contextmanager
    def _evaluating(self, logits_at: Sequence[int]) -> Iterator[None]:
        """No dropout, gradients or compiled code, and logits only where they are needed."""
        with evaluating(self.model, self._modules, uncompile=not self.owned), ExitStack() as changes:
            # A tensor that a user's hook made in inference mode could not be updated or trained on later.
            changes.enter_context(torch.inference_mode() if self.owned else torch.no_grad())
            if self.owned:  # Torch has this setting only for the whole process.
                changes.enter_context(sdpa_kernel(_WITHOUT_CUDNN))
            if (head := self.model.get_output_embeddings()) is not None:
                changes.enter_context(in_this_thread(head, CALL, partial(_select_logits, logits_at)))
            yield

    def can_batch(self, tokens: int) -> bool:
        """Whether a token's state depends on what precedes it alone, in sequences up to this long.

        If not, sequences run one at a time, with the model's own KV cache and no chunked prefill.
        """
        config = self.config
        if not all(getattr(part, "is_causal", True) for part in (config, *self.blocks[0].modules())):
            return False
        # The model's mask ignores a window that its config class does not declare, but its cache heeds it.
        windows = [
            name for name in ("sliding_window", "attention_chunk_size") if not hasattr(type(config), name)
        ]
        limits = [getattr(config, name) for name in windows if getattr(config, name, None)]
        if getattr(config, "attn_temperature_tuning", False):
            limits.append(config.floor_scale - 1)
        given = getattr(config, "rope_parameters", None) or {}
        for rope in [given, *(part for part in given.values() if isinstance(part, dict))]:
            if rope.get("rope_type") == "longrope" or "llama_4_scaling_beta" in rope:
                limits.append(rope["original_max_position_embeddings"])
            elif "dynamic" in rope.get("rope_type", ""):
                limits.append(config.max_position_embeddings)
        return all(tokens <= limit for limit in limits)

    def has_user_hooks(self) -> bool:
        """Whether a hook or a patched `forward`, which may mix tokens, would see a batch's padding."""
        hooks = [*nn.modules.module._global_forward_hooks.values()]
        hooks += nn.modules.module._global_forward_pre_hooks.values()
        for module in self._modules:
            hooks += [*module._forward_hooks.values(), *module._forward_pre_hooks.values()]
            # Accelerate patches `forward` for a device map, and the whole model's for mixed precision.
            if "forward" in vars(module) and module is not self.model and not hasattr(module, "_hf_hook"):
                return True
        # `output_hidden_states` leaves hooks behind.
        return any(not str(getattr(hook, "__module__", "")).startswith("transformers.") for hook in hooks)


def _select_logits(indices: Sequence[int], head: Callable[..., Any], states: Tensor, *rest: Any) -> Any:
    """`logits_to_keep` will not do: some models lack it, and Gemma 4's trims its later blocks' states too."""
    if not indices:
        raise _NoLogitsWanted
    states = states.flatten(0, 1)
    if len(states) != len(indices):
        states = states.index_select(0, torch.tensor(indices, device=states.device))
    return head(states[None], *rest)
