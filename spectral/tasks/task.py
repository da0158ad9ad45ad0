"""A task is one prompt; a suite is the tasks that are recorded as one run."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property

from spectral.digest import digest

PROMPTS = {"plain": 1, "chat": 1, "raw": 2}
"""The version of each format's way from a task to tokens. A run made under another is stale."""


@dataclass(frozen=True)
class Task:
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


@dataclass(frozen=True)
class Suite:
    name: str
    tasks: tuple[Task, ...]
    max_new_tokens: int = 200

    @cached_property
    def digest(self) -> str:
        return digest(
            [(t.id, t.prompt, t.kind, t.category, t.answers, t.response, t.correct) for t in self.tasks]
        )

    def limited(self, count: int) -> "Suite":
        """At most `count` tasks in their own order, taken from each task type in turn."""
        seen: Counter[str] = Counter()
        turns = []
        for position, task in enumerate(self.tasks):
            turns.append((seen[task.kind], position))
            seen[task.kind] += 1
        kept = sorted(position for _, position in sorted(turns)[:count])
        return replace(self, tasks=tuple(self.tasks[position] for position in kept))
