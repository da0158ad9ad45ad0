"""What the grader decides of a recorded task: its label, where its answer starts, and the odds of a guess."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

from spectral.tasks.grader.choices import letter_of, truth_of
from spectral.tasks.grader.grading import Sort, find_answer, grade, sort_of
from spectral.tasks.grader.options import options_in
from spectral.tasks.grader.reply import starts_with_thinking
from spectral.tasks.task import Task

GRADER = 3
"""The grader's version, stored with each run. Raise it whenever a grade or an answer's position changes."""
_RAREST_SORT = 0.05


def label(task: Task, pieces: Sequence[str], *, thinking: bool) -> tuple[int, bool, int]:
    """The label (-1 for none), whether an answer is known to be there, and the tokens before it.

    `thinking` says that the prompt left the model inside its thinking tags.
    """
    opening = _opening(task, thinking)
    found = grade(opening + "".join(pieces), task.answers, task.question) if task.answers else None
    start = None if found is None or found.start is None else found.start - len(opening)
    before = len(pieces) if start is None else _tokens_before(pieces, start)
    if task.correct is not None:
        return int(task.correct), True, before
    return -1 if found is None else int(found.correct), start is not None, before


def answer_start(task: Task, pieces: Sequence[str], sorts: Sequence[Sort], *, thinking: bool) -> int | None:
    """The tokens before an answer of one of these sorts, if there is one. The task's answers are not read."""
    opening = _opening(task, thinking)
    start = find_answer(opening + "".join(pieces), task.question, sorts)
    return None if start is None else _tokens_before(pieces, start - len(opening))


def sorts_among(tasks: Sequence[Task]) -> list[Sort]:
    """The sorts of these tasks' accepted answers, the commonest first, without stray ones."""
    found = Counter(sort_of(task.answers, task.question) for task in tasks if task.answers)
    return [sort for sort, count in found.most_common() if count >= _RAREST_SORT * len(tasks)]


def prompt_parts(tasks: Sequence[Task]) -> list[str]:
    """What every one of these prompts holds beside its question, which a new prompt must not lack."""
    held = {
        "options": all(options_in(task.question) for task in tasks),
        "examples": all(task.question_offset for task in tasks),
    }
    return [part for part, in_all in held.items() if in_all]


def _opening(task: Task, thinking: bool) -> str:
    # A given response is inside the tags only if it began with one too, which is then not among its tokens.
    return "<think>" if thinking and (task.response is None or starts_with_thinking(task.response)) else ""


def _tokens_before(pieces: Sequence[str], offset: int) -> int:
    return bisect_right(list(accumulate(map(len, pieces))), offset)


def guess_rate(task: Task) -> float:
    """The share of a closed question's answers that are right; 0 for an open question."""
    options, letters = (
        options_in(task.question),
        {letter_of(answer, task.question) for answer in task.answers},
    )
    if options and letters and None not in letters:
        return len(letters) / len(options)
    return 0.5 if task.answers and all(map(truth_of, task.answers)) else 0.0
