"""Which prompt format a model gets."""

from typing import Any

from spectral.models.registry import PromptFormat
from spectral.models.settings import Settings
from spectral.models.source import Source


def choose_format(source: Source, settings: Settings, tokenizer: Any, config: Any) -> PromptFormat:
    """The one that was asked for, or else the model's usual one."""
    usual: PromptFormat = (
        source.spec.format if source.spec else "chat" if tokenizer.chat_template else "plain"
    )
    return settings.format or usual
