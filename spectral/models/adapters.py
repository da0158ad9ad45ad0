"""LoRA adapters, as peft and `Trainer` save them.

An adapter is never merged into its base model. Merging rounds a small update away in 16 bits, and where the
embedding and the output layer share their weights it changes both.
"""

import warnings
from importlib.util import find_spec
from typing import Any

from safetensors import safe_open

from spectral.errors import SpectralError
from spectral.models.source import ADAPTER_WEIGHTS, Source
from spectral.text import abridged

_UNSUPPORTED = ("alora_invocation_tokens", "layer_replication", "megatron_config")
"""Options under which the adapted model is not the base model's own blocks, run in the usual way."""


def require_loadable(source: Source) -> None:
    """Refuses, before the base model's weights are downloaded, an adapter that could not be measured."""
    config = source.adapter or {}
    kind, task = config.get("peft_type"), config.get("task_type")
    if kind != "LORA":
        raise SpectralError(
            f"{source.name} is an adapter of type {kind}, and only LoRA is read. "
            "If peft can merge it (merge_and_unload), give the merged model's folder."
        )
    if task not in (None, "CAUSAL_LM"):
        raise SpectralError(f"{source.name} is an adapter for {task}, not for a causal language model.")
    if used := [option for option in _UNSUPPORTED if config.get(option)]:
        raise SpectralError(f"The adapter {source.name} uses {used[0]}, which cannot be measured.")
    if not (source.folder / ADAPTER_WEIGHTS).is_file():
        raise SpectralError(f"{source.name} has no {ADAPTER_WEIGHTS}, and pickled weights are not read.")


def require_peft(source: Source) -> None:
    """Says how to get the optional library."""
    if find_spec("peft") is None:
        raise SpectralError(f"{source.name} is an adapter, which needs peft: pip install peft.")


def match_vocabulary(network: Any, source: Source) -> None:
    """Resizes the base model's embedding to the adapter's, which is saved with it if tokens were added."""
    embedding = network.get_input_embeddings()
    name = next(name for name, module in network.named_modules() if module is embedding)
    with safe_open(source.folder / ADAPTER_WEIGHTS, "pt") as saved:
        whole = (f".{name}.weight", f".{name}.base_layer.weight")
        rows = [saved.get_slice(key).get_shape()[0] for key in saved.keys() if key.endswith(whole)]  # noqa: SIM118
    if rows and rows[0] != embedding.num_embeddings:
        network.resize_token_embeddings(rows[0], mean_resizing=False)


def adapted(network: Any, source: Source) -> Any:
    """The base `network`, changed in place, with the adapter's layers inside its blocks."""
    from peft import PeftModel

    match_vocabulary(network, source)
    with warnings.catch_warnings():
        # Of weights that are missing or belong nowhere peft only warns, and the base model would be measured.
        warnings.filterwarnings(
            "error", ".*(missing adapter keys|unexpected adapter keys.*lora_)", UserWarning
        )
        try:
            return PeftModel.from_pretrained(network, str(source.folder), torch_device="cpu").get_base_model()
        except (UserWarning, RuntimeError, ValueError) as error:
            cause = abridged(str(error))
            raise SpectralError(
                f"The adapter {source.name} does not fit {source.base.name}: {cause}"
            ) from error
