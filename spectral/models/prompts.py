"""From a task's text to token ids, and from generated ids back to text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tokenizers.decoders import DecodeStream

from spectral.errors import SpectralError
from spectral.models.registry import PromptFormat
from spectral.tasks.task import Task


@dataclass(frozen=True)
class Encoded:
    prompt: list[int]
    question_start: int
    """The first token of the task's own text."""
    thinking: bool
    """Whether the template has opened a `<think>` for the response to close, as DeepSeek-R1's does."""
    response: list[int] | None = None

    @property
    def length(self) -> int:
        return len(self.prompt) + len(self.response or ())


def encode(tokenizer: Any, style: PromptFormat, question: str, response: str | None = None) -> Encoded:
    if style == "chat":
        if not tokenizer.chat_template:
            raise SpectralError("This model has no chat template. Use the plain or raw format.")
        turn = [{"role": "user", "content": question}]
        text = tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
    else:
        text = f"Question: {question}\nAnswer:" if style == "plain" else question
    # A template writes its own BOS token, and the tokenizer would add a second.
    ids, ends = _tokenize(tokenizer, text, special=style != "chat")
    if not ids:
        raise SpectralError("The prompt has no tokens.")
    offset = max(text.rfind(question.strip()), 0)
    question_start = next((at for at, end in enumerate(ends) if end > offset), 0)
    thinking = style == "chat" and text.rstrip().endswith("<think>")
    if response is None:
        return Encoded(ids, question_start, thinking)
    spaced = f" {response}" if style == "plain" and response[:1].strip() else response
    both, _ = _tokenize(tokenizer, text + spaced, special=style != "chat")
    merged = both[: len(ids)] != ids  # One token spans the join.
    return Encoded(
        ids,
        question_start,
        thinking,
        _tokenize(tokenizer, spaced, special=False)[0] if merged else both[len(ids) :],
    )


def encode_task(tokenizer: Any, style: PromptFormat, task: Task) -> Encoded:
    """A task as it is fed, with its response if it brings one."""
    return encode(tokenizer, style, task.prompt, task.response)


def _tokenize(tokenizer: Any, text: str, *, special: bool) -> tuple[list[int], list[int]]:
    """Ids and the offset at which each ends, without any end token that the tokenizer appends."""
    found = tokenizer(
        text,
        add_special_tokens=special,
        return_offsets_mapping=True,
        return_special_tokens_mask=True,
        verbose=False,
    )
    length = len(found["input_ids"])
    while length and found["special_tokens_mask"][length - 1]:
        length -= 1
    return found["input_ids"][:length], [end for _, end in found["offset_mapping"][:length]]


class PieceReader:
    """The text that each new token adds. Part of a character adds none until the character is whole."""

    def __init__(self, tokenizer: Any, prompt: Sequence[int]) -> None:
        self._tokenizer = tokenizer.backend_tokenizer
        # Context decides whether a first word keeps its space; but the prompt's own text is not wanted.
        self._stream = DecodeStream(skip_special_tokens=False)
        for token in prompt[-8:]:
            self(token)

    def __call__(self, token: int) -> str:
        try:
            return self._stream.step(self._tokenizer, token) or ""
        except Exception:  # Its only error, when bytes that form no character spoil the text already given.
            self._stream = DecodeStream(skip_special_tokens=False)
            return "\ufffd" + self(token)


def pieces(tokenizer: Any, prompt: Sequence[int], response: Sequence[int]) -> Iterator[str]:
    return map(PieceReader(tokenizer, prompt), response)


def end_tokens(model: Any, tokenizer: Any = None) -> frozenset[int]:
    """Chat models have several, and configs and tokenizers each know only some."""
    ends: set[int] = set()
    for source in (model.generation_config, model.config.get_text_config(), tokenizer):
        known = getattr(source, "eos_token_id", None)
        ends.update([known] if isinstance(known, int) else known or ())
    return frozenset(ends)
