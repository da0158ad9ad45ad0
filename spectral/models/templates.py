"""A conversation as text, in each of the prompt formats."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from jinja2 import TemplateError

from spectral.errors import SpectralError
from spectral.models.registry import PromptFormat
from spectral.tasks.task import Turn

TEMPLATE_DATE = datetime(2024, 7, 26, tzinfo=UTC)
"""What a chat template is told that today is. Llama 3's templates use this date when they have no clock."""
_CODES = {f"%{code}": TEMPLATE_DATE.strftime(f"%{code}") for code in "aAbBcdHIjmMpSxXyYzZ"} | {
    "%-d": "26",
    "%e": "26",
    "%-m": "7",
    "%F": "2024-07-26",
    "%T": "00:00:00",
}
# transformers gives templates a clock of this name, and lets no function be passed in its place.
_STOPPED_CLOCK = (
    "{% macro strftime_now(format) %}{{ format"
    + "".join(f" | replace('{code}', '{text}')" for code, text in _CODES.items())
    + " }}{% endmacro %}\n"
)
_MARKS = {"system": "SYSTEM7f3a", "user": "QUESTION7f3a"}


def render(tokenizer: Any, style: PromptFormat, turns: Sequence[Turn], question: str) -> tuple[str, int]:
    """The text that asks `question` after `turns`, and where the question starts in it."""
    if style == "chat":
        return _chat(tokenizer, turns, question)
    before = ""
    for turn in turns:
        if turn.role == "user":
            before += _asking(style, turn.content)
        else:
            gap = " " if before[-1:].strip() else ""
            before += f"{gap}{turn.content}\n\n"
    if before and turns[-1].role == "user":
        before += "\n\n"
    return before + _asking(style, question), len(before + "Question: " if style == "plain" else before)


def through_template(tokenizer: Any, turns: Sequence[Turn], *, reply: bool = True) -> str:
    """The turns in the model's chat template, the same on any day. With `reply`, a reply is opened."""
    if not tokenizer.chat_template:
        raise SpectralError("This model has no chat template. Use the plain or raw format.")
    template = tokenizer.get_chat_template()
    try:
        return str(
            tokenizer.apply_chat_template(
                [turn._asdict() for turn in turns],
                chat_template=_STOPPED_CLOCK + template if "strftime_now" in template else template,
                tokenize=False,
                add_generation_prompt=reply,
            )
        )
    except TemplateError as error:
        roles = ", ".join(turn.role for turn in turns[:8])
        raise SpectralError(f"The model's chat template refuses turns by {roles}: {error}") from error


def _asking(style: PromptFormat, question: str) -> str:
    return f"Question: {question}\nAnswer:" if style == "plain" else question


def _chat(tokenizer: Any, turns: Sequence[Turn], question: str) -> tuple[str, int]:
    text = through_template(tokenizer, [*turns, Turn("user", question)])
    # The question's words may also occur in the template or an example. A mark in its place cannot.
    marked = [Turn("system", _MARKS["system"]) if turn.role == "system" else turn for turn in turns]
    outline = through_template(tokenizer, [*marked, Turn("user", _MARKS["user"])])
    if _MARKS["system"] not in outline and any(turn.role == "system" for turn in turns):
        raise SpectralError(
            "The model's chat template drops the system prompt. Put that text into the prompts instead."
        )
    after = outline.rpartition(_MARKS["user"])[2]
    return text, max(text.removesuffix(after).rfind(question.strip()), 0)
