"""Where a model comes from: a registry key, a hub id or a folder. Nothing here imports torch."""

import json
import re
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

from spectral.digest import digest, file_digest
from spectral.errors import SpectralError
from spectral.models.registry import MODELS, ModelSpec, find
from spectral.text import slug

_SMALL_FILES = ("*.json", "*.jinja", "*.model", "*.txt", "*.py")
_WEIGHTS = ("model*.safetensors",)  # Other formats are pickles.
_HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_REVISION = re.compile(r"\w[\w+-]*([./][\w+-]+)*")


@dataclass(frozen=True)
class Source:
    name: str
    """A hub id, or the folder's path."""
    spec: ModelSpec | None = None
    is_folder: bool = False
    revision: str | None = None

    @cached_property
    def key(self) -> str:
        """Known offline. A folder is named after its contents too, so new weights are a new model."""
        if self.spec:
            return self.spec.key
        return f"{slug(self.label)}-{self.weights[:8]}" if self.is_folder else slug(self.name)

    @property
    def label(self) -> str:
        return Path(self.name).name if self.is_folder else self.name

    @cached_property
    def folder(self) -> Path:
        """The config and the tokenizer, downloaded if need be; not yet the weights."""
        folder = Path(self.name) if self.is_folder else self._download(_SMALL_FILES, self.revision)
        if not (folder / "config.json").is_file():
            raise SpectralError(f"{self.name} is not a transformers model: it has no config.json.")
        return folder

    @cached_property
    def weights(self) -> str:
        """The hub's revision, or a digest of the folder's weights, config and tokenizer."""
        if not self.is_folder:
            return self.folder.name
        paths = (path for pattern in (*_SMALL_FILES, "*.safetensors") for path in self.folder.glob(pattern))
        return digest({path.name: file_digest(path) for path in paths})

    def fetch_weights(self) -> Path:
        # Some releases of the hub's client go online even for a revision that is wholly in the cache.
        if not self.is_folder and not all((self.folder / name).is_file() for name in self._shards()):
            self._download(_WEIGHTS, self.weights)
        if not any(self.folder.glob(_WEIGHTS[0])):
            raise SpectralError(f"{self.name} has no safetensors weights, and pickled ones are not read.")
        return self.folder

    def _shards(self) -> set[str]:
        index = self.folder / "model.safetensors.index.json"
        return (
            set(json.loads(index.read_bytes())["weight_map"].values())
            if index.is_file()
            else {"model.safetensors"}
        )

    def _download(self, patterns: tuple[str, ...], revision: str | None) -> Path:
        from huggingface_hub import snapshot_download
        from huggingface_hub.utils import tqdm

        class Bar(tqdm):
            def __init__(self, *args: Any, **options: Any) -> None:
                # Only a download that takes a while is worth showing.
                super().__init__(*args, **options | {"delay": 2})

        try:
            return Path(
                snapshot_download(
                    self.name,
                    revision=revision,
                    allow_patterns=list(patterns),
                    ignore_patterns="*/*",
                    tqdm_class=Bar,
                )
            )
        except Exception as error:  # The hub's client raises its own, its HTTP library's and the system's.
            cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
            near = get_close_matches(self.name.lower(), MODELS, 1) if not self.spec else []
            advice = (
                f"Did you mean {near[0]}?" if near else "Check the network and the name, or give a folder."
            )
            subject = self.name if self.spec else f"{self.name}, which is no registry key or folder,"
            raise SpectralError(f"Cannot download {subject} from the hub ({cause}). {advice}") from error


def locate(name: str) -> Source:
    """The model that a registry key, a folder or a hub id names. A key or an id may end in `@REVISION`.

    A registry key comes first, so a folder of the same name is written `./name`.
    """
    if _is_folder(name):
        return Source(str(Path(name).expanduser().resolve()), is_folder=True)
    model, pinned, revision = name.partition("@")
    spec = find(model)
    if pinned and _is_folder(model):
        raise SpectralError(f"{model} is a folder, and only a model on the hub has revisions.")
    if not spec and not _HUB_ID.fullmatch(model):
        raise SpectralError(
            f"Unknown model {name!r}: it is no registry key, folder or hub id. See `spectral models`."
        )
    if pinned and not _REVISION.fullmatch(revision):
        raise SpectralError(f"In {name!r}, a branch, tag or commit must follow the @, as in {model}@main.")
    return Source(spec.repo if spec else model, spec, revision=revision or None)


def _is_folder(name: str) -> bool:
    return bool(name) and name not in MODELS and Path(name).expanduser().is_dir()
