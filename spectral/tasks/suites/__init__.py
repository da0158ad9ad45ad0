"""The built-in suites. The paper published no prompts, so these follow its descriptions (§3.4, §3.5, App. A).

Shipped evidence is tied to each suite's digest: a change to any prompt means recording again.
"""

import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from importlib.resources import files
from itertools import cycle, islice, repeat
from random import Random
from string import ascii_lowercase, digits
from typing import Any

from spectral.errors import SpectralError
from spectral.tasks.suites import ood
from spectral.tasks.suites.edits import edited, with_wrong_results
from spectral.tasks.suites.reasoning import LETTERS, LEVELS, REASONING, Problem, shuffled
from spectral.tasks.task import Suite, Task

_BALANCED = {"syllogism": ("yes", "no"), "elimination": LETTERS, "multi_hop": LETTERS}
_NOT_IN_PROBLEMS = ("arithmetic_3_step", "arithmetic_4_step", "constraints")
_IN_DYNAMICS = ("arithmetic_4_step", "linear_equation", "ratio", "syllogism", "elimination", "multi_hop")
_WITHOUT_RESULTS = ("syllogism", "elimination", "multi_hop", "constraints", "data_structure")
"""Types whose solutions compute no number."""
_EDITED_PER_TYPE = 3
_PHASE_LEVELS = (1, 2, 2, 1, 3)
_STEPWISE = "Think step by step, then give the final answer."
_DIRECT = "Give only the final answer."


def _draw(suite: str, kind: str, levels: Iterable[int], avoid: Iterable[Task] = ()) -> Iterator[Problem]:
    """A new problem for each level. Closed answers cycle, so that no constant guess beats chance."""
    rng = Random(f"{suite}/{kind}")
    seen = {task.prompt for task in avoid}
    for level, wanted in zip(levels, cycle(_BALANCED.get(kind, [""])), strict=False):
        problem = REASONING[kind](rng, level)
        while problem.prompt in seen or (wanted and problem.answer != wanted):
            problem = REASONING[kind](rng, level)
        seen.add(problem.prompt)
        yield problem


def _tasks(kind: str, category: str, problems: Iterable[Problem], first: int = 0) -> Iterator[Task]:
    for number, problem in enumerate(problems, first):
        yield Task(
            f"{kind}-{number}", problem.prompt, kind, category, (str(problem.answer),), problem.solution
        )


def _unanswered(tasks: Iterable[Task], instruction: str = "") -> tuple[Task, ...]:
    return tuple(
        replace(task, prompt=f"{task.prompt}\n{instruction}".strip(), response=None) for task in tasks
    )


@cache
def _material(name: str = "material") -> dict[str, Any]:
    return tomllib.loads((files("spectral.fixtures") / "tasks" / f"{name}.toml").read_text(encoding="utf-8"))


def _solved() -> Iterator[Task]:
    """The reasoning and factual tasks of the phase suite, with a right response where one is written."""
    for kind in REASONING:
        yield from _tasks(kind, "reasoning", _draw("phase", kind, _PHASE_LEVELS))
    for kind, facts in _material()["facts"].items():
        for number, fact in enumerate(facts):
            answers = tuple(fact["answers"])
            yield Task(f"{kind}-{number}", fact["prompt"], kind, "factual", answers, fact.get("response"))


def _random_baseline() -> Iterator[Task]:
    rng = Random("phase/random")
    sentences = _material()["sentences"]
    for number in range(len(sentences)):
        pieces = ("".join(rng.choices(ascii_lowercase + digits, k=rng.randint(2, 4))) for _ in range(10))
        yield Task(f"random_tokens-{number}", " ".join(pieces), "random_tokens", "random")
    for number, sentence in enumerate(sentences):
        yield Task(
            f"shuffled_words-{number}", " ".join(shuffled(rng, sentence.split())), "shuffled_words", "random"
        )


def _phase() -> Suite:
    return Suite("phase", _unanswered([*_solved(), *_random_baseline()]))


def _texts() -> Suite:
    shared = [task for task in _solved() if task.id.endswith(("-0", "-1", "-2"))]
    written = [
        Task(f"{kind}-{number}", prompt, kind, category, (answer,), response)
        for category, kinds in _material("texts").items()
        for kind, solved in kinds.items()
        for number, (prompt, answer, response) in enumerate(solved)
    ]
    return Suite("texts", (*shared, *written))


def _dynamics() -> Suite:
    reasoning = [
        task for kind in _IN_DYNAMICS for task in _tasks(kind, "reasoning", _draw("dynamics", kind, (2, 3)))
    ]
    factual = [Task(f"{kind}-0", prompt, kind, "factual") for kind, prompt in _material()["essays"].items()]
    return Suite("dynamics", (*_unanswered(reasoning, _STEPWISE), *factual), max_new_tokens=500)


def _problems() -> Suite:
    # Levels alternate, so that a suite cut short keeps its spread; five levels against two or four
    # closed answers also gives every level every answer.
    levels = [*LEVELS] * 4
    tasks = [
        task
        for kind in REASONING
        if kind not in _NOT_IN_PROBLEMS
        for task in _tasks(kind, "reasoning", _draw("problems", kind, levels, builtin_suite("phase").tasks))
    ]
    return Suite("problems", _unanswered(tasks))


def _ood() -> Suite:
    """Each template twice, with different answers: so no problem repeats, and no constant guess wins."""
    tasks: list[Task] = []
    for kind, templates in ood.KINDS.items():
        rng = Random(f"ood/{kind}")
        direct, stepwise = templates(rng), templates(rng)
        while any(a.answer == b.answer for a, b in zip(direct, stepwise, strict=True)):
            direct, stepwise = templates(rng), templates(rng)
        tasks += _unanswered(_tasks(kind, "direct", direct), _DIRECT)
        tasks += _unanswered(_tasks(kind, "stepwise", stepwise, first=len(direct)), _STEPWISE)
    return Suite("ood", tuple(tasks))


def _edits() -> Suite:
    """The other text comes from solutions to logic puzzles, which share no template with these."""
    rng = Random("edits")
    tasks: list[Task] = []
    for kind in (kind for kind in REASONING if kind not in _WITHOUT_RESULTS):
        solved = _tasks(kind, "", _draw("edits", kind, repeat(2)))
        copies = ((task, with_wrong_results(task.prompt, task.response or "", rng)) for task in solved)
        ending_wrong = ((task, wrong) for task, wrong in copies if not wrong.endswith(f" {task.answers[0]}."))
        for task, wrong in islice(ending_wrong, _EDITED_PER_TYPE):
            other = "\n".join(
                REASONING[puzzle](rng, 2).solution for puzzle in shuffled(rng, tuple(_BALANCED))
            )
            tasks += edited(replace(task, answers=()), wrong, other)
    return Suite("edits", tuple(tasks))


_BUILDERS = {
    "phase": _phase,
    "texts": _texts,
    "dynamics": _dynamics,
    "problems": _problems,
    "ood": _ood,
    "edits": _edits,
}
SUITE_NAMES = tuple(_BUILDERS)
PUBLIC, ADAPTERS, ADAPTIVE = SCRIPTED = ("public", "adapters", "adaptive")
"""Suites on other people's texts, which only the scripts in `examples/` record."""
FIXED_TEXTS = ("texts", "edits", PUBLIC)
"""The suites that every model reads in the plain format, and that are not graded."""
_QUICK = {
    "phase": (63, 96),
    "texts": (40, 200),
    "dynamics": (14, 160),
    "problems": (100, 96),
    "ood": (40, 96),
    "edits": (32, 200),
}
"""Tasks and new tokens under the quick protocol."""


@cache
def builtin_suite(name: str) -> Suite:
    """Build one of the seeded suites, with all its tasks.

    Args:
        name: `phase`, `texts`, `dynamics`, `problems`, `ood` or `edits`.

    Returns:
        A `Suite`, which is the same on every machine. Each of its `tasks` has a `prompt` and any `answers`.

    Example:
        >>> len(builtin_suite("problems").tasks)
        200
    """
    if name not in _BUILDERS:
        raise SpectralError(f"There is no suite named {name!r}. Choose from {', '.join(SUITE_NAMES)}.")
    return _BUILDERS[name]()


def reduced(suite: Suite, quick: bool, limit: int | None, max_new_tokens: int | None) -> Suite:
    """The suite under the quick protocol, or under limits on its tasks and their new tokens."""
    count, tokens = _QUICK[suite.name] if quick else (len(suite.tasks), suite.max_new_tokens)
    tokens = tokens if max_new_tokens is None else max_new_tokens
    return replace(suite.limited(limit or count), max_new_tokens=tokens)
