"""A task is one prompt; a suite is the tasks that are recorded as one run."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

from spectral.digest import digest

PROMPTS = {"plain": 1, "chat": 1, "raw": 2}
"""The version of each format's way from a task to tokens. A run made under another is stale."""


class Turn(NamedTuple):
    """One message of a conversation."""

    role: Literal["system", "user", "assistant"]
    content: str


class Splice(NamedTuple):
    """Replaces a stored response's last tokens by as many from the start of `text`, in any tokenizer."""

    text: str
    dose: float | str
    """A share of the response's tokens; or another response, for as many tokens as it differs in."""


class Sampling(NamedTuple):
    """Draws each token from the whole distribution, at a temperature above 0."""

    temperature: float
    seed: int


@dataclass(frozen=True)
class Task:
    """A prompt, with what is known of its answer."""

    id: str
    prompt: str
    kind: str = ""
    """The task type, such as `syllogism`: the unit of inference, and a baseline for correctness."""
    category: str = ""
    """`reasoning`, `factual` or `random`; in the out-of-distribution suite, `direct` or `stepwise`."""
    answers: tuple[str, ...] = ()
    """Accepted answers. With none, and no label, the task is not graded."""
    response: str | None = None
    """A response to read instead of generating one."""
    correct: bool | None = None
    """A label for that response, which takes the grader's place."""
    origin: str = field(default="", compare=False)
    """File and line, for messages."""
    turns: tuple[Turn, ...] = ()
    """What the model sees before the prompt: a system prompt, examples and earlier turns."""
    question_offset: int = 0
    """Where the task's own question starts, in a prompt that holds its examples."""
    solution: str = field(default="", compare=False)
    """The answer as the file works it out, which is shown when the task serves as an example."""
    splice: Splice | None = None
    sampling: Sampling | None = None
    """Without it, a response is generated greedily."""

    @property
    def question(self) -> str:
        """The prompt without any examples that it holds."""
        return self.prompt[self.question_offset :]


@dataclass(frozen=True)
class Suite:
    """Tasks in the order of a run's rows, and the most tokens to generate for each."""

    name: str
    tasks: tuple[Task, ...]
    max_new_tokens: int = 200

    @property
    def generates(self) -> bool:
        """Whether a task with no stored response gets one generated. If not, its prompt is only read."""
        return self.max_new_tokens > 0

    @cached_property
    def digest(self) -> str:
        """Of all that decides the tasks' tokens and labels."""
        return digest([_identity(task) for task in self.tasks])

    def limited(self, count: int) -> "Suite":
        """At most `count` tasks in their own order, taken from each task type in turn."""
        seen: Counter[str] = Counter()
        turns = []
        for position, task in enumerate(self.tasks):
            turns.append((seen[task.kind], position))
            seen[task.kind] += 1
        kept = sorted(position for _, position in sorted(turns)[:count])
        return replace(self, tasks=tuple(self.tasks[position] for position in kept))


def _identity(task: Task) -> tuple[object, ...]:
    usual = (task.id, task.prompt, task.kind, task.category, task.answers, task.response, task.correct)
    # Stored runs are tied to the digest, so a field adds to it only where it is used.
    turns = (digest(task.turns), task.question_offset) if task.turns or task.question_offset else ()
    return (*usual, *turns, *(task.splice or ()), *(task.sampling or ()))
