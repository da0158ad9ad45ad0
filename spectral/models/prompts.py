"""From a task's text to token ids, and from generated ids back to text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import ne
from typing import Any

from tokenizers.decoders import DecodeStream

from spectral.digest import digest
from spectral.errors import SpectralError
from spectral.models.formats import render
from spectral.models.registry import PromptFormat
from spectral.tasks.grader.reply import open_thinking_tag
from spectral.tasks.task import Splice, Task


@dataclass(frozen=True)
class Encoded:
    """A task's token ids."""

    prompt: list[int]
    question_start: int
    """The first token of the task's own text."""
    thinking: bool
    """Whether the template has opened a thinking block for the response to close, as DeepSeek-R1's does."""
    response: list[int] | None = None

    @property
    def length(self) -> int:
        """The tokens that are known before any is generated."""
        return len(self.prompt) + len(self.response or ())


def encode(tokenizer: Any, style: PromptFormat, question: str) -> Encoded:
    """Tokenizes a single question in a prompt format."""
    return encode_task(tokenizer, style, Task("", question))


def encode_task(tokenizer: Any, style: PromptFormat, task: Task) -> Encoded:
    """Tokenizes a task, with its response if it has one. If its tokens change, raise `PROMPTS`."""
    if task.splice:
        return _spliced(tokenizer, style, replace(task, splice=None), task.splice)
    try:
        text, offset = render(tokenizer, style, task.turns, task.prompt)
    except SpectralError as error:
        where = f"{task.origin}: " if task.turns and task.origin else ""
        raise SpectralError(f"{where}{error}") from error
    # A template writes its own BOS token, and the tokenizer would add a second.
    ids, ends = _tokenize(tokenizer, text, special=style != "chat")
    if not ids:
        raise SpectralError("The prompt has no tokens.")
    question_start = next((at for at, end in enumerate(ends) if end > offset + task.question_offset), 0)
    tag = open_thinking_tag(text) if style != "plain" else ""
    if (response := task.response) is None:
        return Encoded(ids, question_start, bool(tag))
    if style == "plain" and response[:1].strip():
        response = f" {response}"
    if style == "chat" and tag and response.lstrip().startswith(tag):
        # Servers put the template's tag back at the start of the response, with the white space after it.
        response = response.lstrip().removeprefix(tag).removeprefix(text.rpartition(tag)[2])
    both, _ = _tokenize(tokenizer, text + response, special=style != "chat")
    merged = both[: len(ids)] != ids  # One token spans the join.
    response_ids = _tokenize(tokenizer, response, special=False)[0] if merged else both[len(ids) :]
    return Encoded(ids, question_start, bool(tag), response_ids)


def template_digest(tokenizer: Any, style: PromptFormat, tasks: Sequence[Task]) -> str | None:
    """Of the tokens that stand round each of these tasks' prompts; None if the tasks differ in them."""
    turns, *others = {task.turns for task in tasks}
    return None if others else digest(encode_task(tokenizer, style, Task("", "?", turns=turns)).prompt)


def _spliced(tokenizer: Any, style: PromptFormat, task: Task, splice: Splice) -> Encoded:
    def ids(response: str) -> list[int]:
        return encode_task(tokenizer, style, replace(task, response=response)).response or []

    encoded = encode_task(tokenizer, style, task)
    own, dose = encoded.response or [], splice.dose
    count = sum(map(ne, own, ids(dose))) if isinstance(dose, str) else round(dose * len(own))
    inserted = ids(splice.text)[:count]
    return replace(encoded, response=own[: len(own) - len(inserted)] + inserted)


def _tokenize(tokenizer: Any, text: str, *, special: bool) -> tuple[list[int], list[int]]:
    """Ids and the offset at which each ends, with no appended end token and no second BOS token."""
    found = tokenizer(
        text,
        add_special_tokens=special,
        return_offsets_mapping=True,
        return_special_tokens_mask=True,
        verbose=False,
    )
    ids, added = found["input_ids"], found["special_tokens_mask"]
    own = [at for at, is_added in enumerate(added) if not is_added]
    if not own:
        return [], []
    first = own[0]
    kept = slice(first if ids[:first] == ids[first : 2 * first] else 0, own[-1] + 1)
    return ids[kept], [end for _, end in found["offset_mapping"][kept]]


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
    """The text of each token of the response."""
    return map(PieceReader(tokenizer, prompt), response)


def end_tokens(model: Any, tokenizer: Any = None) -> frozenset[int]:
    """The EOS tokens. Chat models have several, and configs and tokenizers each know only some."""
    holders = (model.generation_config, model.config.get_text_config(), tokenizer)
    stated = (getattr(holder, "eos_token_id", None) for holder in holders)
    return frozenset(token for ids in stated for token in ([ids] if isinstance(ids, int) else ids or ()))
