"""Which prompt format a model gets. Many base models ship a chat template, so having one settles nothing."""

import json
import re
from contextlib import suppress
from typing import Any

from spectral.errors import SpectralError
from spectral.models.registry import PromptFormat
from spectral.models.settings import Settings
from spectral.models.source import Source
from spectral.models.templates import through_template
from spectral.tasks.task import Turn

_NAMES: dict[PromptFormat, set[str]] = {
    "chat": {"instruct", "chat", "it", "sft", "dpo", "rlhf", "r1", "thinking", "zephyr"},
    "plain": {"base", "pt"},
}
_END_OF_ANY_TEXT = re.compile(r"</s>|eos|end.?of.?(text|sentence|sequence)", re.IGNORECASE)
_REPLY = "REPLY7f3a"


def choose_format(source: Source, settings: Settings, tokenizer: Any, config: Any) -> PromptFormat:
    """The one that was asked for, that the task file needs, or that suits the model. It is never a guess."""
    if settings.format:
        return settings.format
    if settings.own_tasks and settings.own_tasks.verbatim:
        return "raw"
    if source.spec:
        return source.spec.format
    if settings.role == "base" or not tokenizer.chat_template:
        return "plain"
    if settings.role == "tuned":
        return "chat"
    signs = _by_name(source.label) | _by_stopping(source, tokenizer, config)
    if len(signs) != 1:
        raise SpectralError(
            f"{source.label} has a chat template, but many base models do, and neither its name nor its end "
            "tokens settle which kind it is. The wrong format changes the results: give --format chat for a "
            "chat model, or --format plain for a base model (in pytest, --claims-format)."
        )
    return signs.pop()


def _by_name(name: str) -> set[PromptFormat]:
    """A name with words of both kinds says nothing."""
    words = set(re.split(r"[^a-z0-9]+", name.rpartition("/")[2].casefold()))
    signs = {style for style, usual in _NAMES.items() if words & usual}
    return signs if len(signs) == 1 else set()


def _by_stopping(source: Source, tokenizer: Any, config: Any) -> set[PromptFormat]:
    """A chat model stops at the token that ends its template's turns, and a base model does not."""
    if (end := _end_of_turn(tokenizer)) is None:
        return set()
    known = [getattr(part, "eos_token_id", None) for part in (config, config.get_text_config())]
    with suppress(OSError, ValueError, AttributeError):  # The file is optional.
        known.append(
            json.loads((source.base.folder / "generation_config.json").read_bytes()).get("eos_token_id")
        )
    if any(end == ids or (isinstance(ids, list) and end in ids) for ids in known):
        # Some templates end a turn with the token that ends every document, where base models stop too.
        return set() if _END_OF_ANY_TEXT.search(tokenizer.convert_ids_to_tokens(end)) else {"chat"}
    # A tokenizer that stops there may be a fine-tune's own, or have been copied beside base weights.
    return set() if end == tokenizer.eos_token_id else {"plain"}


def _end_of_turn(tokenizer: Any) -> int | None:
    """The first added token after the assistant's words."""
    try:
        text = through_template(tokenizer, [Turn("user", "Hello."), Turn("assistant", _REPLY)], reply=False)
    except SpectralError:
        return None
    after = tokenizer(text.partition(_REPLY)[2], add_special_tokens=False)["input_ids"]
    added = {at for at, token in tokenizer.added_tokens_decoder.items() if token.content.strip()}
    return next((token for token in after if token in added), None)
