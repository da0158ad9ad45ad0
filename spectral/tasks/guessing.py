"""How often a task is answered rightly by guessing."""

from spectral.tasks.grader.choices import letter_of
from spectral.tasks.grader.options import options_in
from spectral.tasks.grader.verdicts import truth_of
from spectral.tasks.task import Task


def guess_rate(task: Task) -> float:
    """The share of a closed question's answers that are right; 0 for an open question."""
    question = task.prompt[task.question_offset :]
    options, letters = options_in(question), {letter_of(answer, question) for answer in task.answers}
    if options and letters and None not in letters:
        return len(letters) / len(options)
    return 0.5 if task.answers and all(map(truth_of, task.answers)) else 0.0
