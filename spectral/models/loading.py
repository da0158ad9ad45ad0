"""A model under given settings. All that planning needs is known before any weight is downloaded."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from spectral.errors import SpectralError
from spectral.models import memory
from spectral.models.capture import norm_kind
from spectral.models.device import choose_device
from spectral.models.fingerprint import remember_fingerprint
from spectral.models.formats import choose_format
from spectral.models.packing import pack_linears
from spectral.models.settings import Settings
from spectral.models.source import Source
from spectral.models.twin import initialised, spread


class Model:
    """With `twin`, the network is the untrained twin of that seed, and no weight is downloaded."""

    def __init__(self, source: Source, settings: Settings, twin: int | None = None) -> None:
        self.source, self.settings, self.twin = source, settings, twin
        self.device = choose_device(settings.device)
        papers_own = source.spec is not None and source.spec.in_float16 and self.device.type != "cpu"
        self.precision: str = settings.precision or ("float16" if papers_own else "float32")
        self._dtype: torch.dtype = getattr(torch, self.precision)
        self._trust = {"trust_remote_code": settings.trust_remote_code}
        with self._explained():
            self._config = AutoConfig.from_pretrained(source.folder, **self._trust)
            # transformers corrects some tokenizers by the model's name, which a cache folder does not show.
            self._config.name_or_path = source.name
            self.tokenizer = AutoTokenizer.from_pretrained(source.folder, config=self._config, **self._trust)
            self._config.name_or_path = str(source.folder)
            with torch.device("meta"):
                outline = AutoModelForCausalLM.from_config(self._config, **self._trust)
        if not self.tokenizer.is_fast or not self.tokenizer("a", add_special_tokens=False)["input_ids"]:
            raise SpectralError(f"{source.name} has no usable tokenizer: it needs a tokenizer.json.")
        self.format = choose_format(source, settings, self.tokenizer, self._config)
        self.config = self._config.get_text_config()
        self.facts = {
            "architecture": type(outline).__name__,
            "layers": self.config.num_hidden_layers,
            "hidden": self.config.hidden_size,
            "parameters": outline.num_parameters(),
            "norm": norm_kind(outline),
            "device": torch.cuda.get_device_name(self.device)
            if self.device.type == "cuda"
            else self.device.type,
        }
        self._outline = outline
        self._weight_bytes = self.facts["parameters"] * self._dtype.itemsize

    @property
    def context(self) -> int:
        """The most tokens in a sequence."""
        rope = getattr(self.config, "rope_parameters", None) or {}
        # Past this length LongRoPE changes every position's encoding, so one sequence would move its batch.
        short = rope.get("original_max_position_embeddings") if rope.get("rope_type") == "longrope" else None
        return int(short or getattr(self.config, "max_position_embeddings", None) or 2**20)

    def _require(self, room: int) -> None:
        memory.require(self.source.name, self._weight_bytes, room, self.precision, self.device)

    def _memory(self) -> tuple[int, int]:
        return memory.memory(self.device, spread=bool(self.settings.device_map))

    def batch_rows(self, tokens: int) -> int:
        """How many sequences of this length to run together."""
        _, total = self._memory()
        self._require(total)
        row_bytes = tokens * memory.bytes_a_token(self.config, self._dtype.itemsize)
        return self.settings.batch_size or memory.batch_rows(
            row_bytes, total - self._weight_bytes, self.device
        )

    @cached_property
    def network(self) -> Any:
        """The transformers model, downloaded and loaded on first use."""
        release_memory()
        self._require(self._memory()[0])
        network = self._pretrained() if self.twin is None else self._untrained(self.twin)
        remember_fingerprint(network)
        if not self.settings.device_map:
            pack_linears(network)
        return network.requires_grad_(False)

    def _untrained(self, seed: int) -> Any:
        twin = initialised(self._outline, seed, self._dtype)
        if not self.settings.device_map:
            return twin.to(self.device)
        from accelerate import infer_auto_device_map

        return spread(twin, infer_auto_device_map(twin, no_split_module_classes=list(twin._no_split_modules)))

    def _pretrained(self) -> Any:
        folder = self.source.fetch_weights()
        with self._explained():
            network, report = AutoModelForCausalLM.from_pretrained(
                folder,
                dtype=self._dtype,  # Otherwise the checkpoint's own is used.
                device_map=self.settings.device_map or self.device,
                use_safetensors=True,
                output_loading_info=True,
                **self._trust,
            )
        if missing := sorted(report["missing_keys"]):
            raise SpectralError(f"{self.source.name} lacks {len(missing)} weights, such as {missing[0]}.")
        return network

    @contextmanager
    def _explained(self) -> Iterator[None]:
        bars = logging.is_progress_bar_enabled()
        logging.disable_progress_bar()
        try:
            yield
        except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
            if isinstance(error, SpectralError):
                raise
            cause = str(error).strip().partition("\n")[0][:300]
            if "trust_remote_code" in str(error):
                cause = "it brings code of its own, which runs only if you ask to trust remote code"
            raise SpectralError(
                f"Cannot load {self.source.name} as a causal language model: {cause}"
            ) from error
        finally:
            if bars:
                logging.enable_progress_bar()


def release_memory() -> None:
    gc.collect()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
