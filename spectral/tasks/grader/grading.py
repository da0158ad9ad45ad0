"""Grading a response against its accepted answers.

The accepted answers decide only what sort of thing to look for. The answer is then located from the response
and the prompt alone, so that where features stop says nothing about whether it is right.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from spectral.errors import SpectralError
from spectral.tasks.grader.amounts import MathExtractor, is_amount
from spectral.tasks.grader.choices import ChoiceExtractor, YesNoExtractor, letter_of, truth_of
from spectral.tasks.grader.locating import Extractor, locate
from spectral.tasks.grader.options import options_in
from spectral.tasks.grader.phrases import TextExtractor
from spectral.tasks.grader.statements import statements

Sort = Literal["choice", "yes_no", "amount", "text"]
_EXTRACTORS: dict[Sort, Callable[[str], Extractor]] = {
    "choice": ChoiceExtractor,
    "yes_no": lambda prompt: YesNoExtractor(),
    "amount": MathExtractor,
    "text": TextExtractor,
}
SORTS = tuple(_EXTRACTORS)


@dataclass(frozen=True)
class Grade:
    """A response's answer, and whether it is right. It is true if the answer is."""

    correct: bool
    text: str = ""
    """The answer that was found."""
    start: int | None = None
    """The character offset of that answer in the response."""

    @property
    def parsed(self) -> bool:
        """Whether the response gave any answer; one that did not is not `correct`, but is counted apart."""
        return self.start is not None

    def __bool__(self) -> bool:
        return self.correct


def grade(response: str, answers: str | int | float | Sequence[str], prompt: str = "") -> Grade:
    """Grade a response's final answer: a number or a formula, an option (A to Z), yes or no, or short text.

    Args:
        response: The model's text, with any thinking.
        answers: The accepted answer, or several of which any will do.
        prompt: The question. With it, echoes of it are not taken for answers, and options can be named.

    Returns:
        A `Grade`, with `correct`, `parsed`, and the answer's `text` and character offset `start`.

    Example:
        >>> grade("9 * 2 = 18, so she makes $18.", "18").correct
        True
    """
    given = [answers] if isinstance(answers, str | int | float) else answers
    accepted = [text for answer in given if (text := str(answer).strip())]
    if not accepted:
        raise SpectralError("There is no accepted answer to grade against.")
    extractor = _EXTRACTORS[sort_of(accepted, prompt)](prompt)
    found = locate(statements(response, prompt), extractor)
    if found is None:
        return Grade(False)
    return Grade(extractor.matches(found, accepted), response[found.start : found.end], found.start)


def sort_of(accepted: Sequence[str], prompt: str) -> Sort:
    """The sort of thing that all the accepted answers are."""
    if all(letter_of(answer, prompt) for answer in accepted):
        return "choice"
    if all(map(truth_of, accepted)):
        return "yes_no"
    return "amount" if all(map(is_amount, accepted)) else "text"


def find_answer(response: str, prompt: str, sorts: Sequence[Sort]) -> int | None:
    """The offset of the answer, with no accepted answers to go by: that of the first sort that is found."""
    said = statements(response, prompt)
    if "choice" in sorts and len(sorts) > 1:  # A prompt with options asks for one of them, and no other does.
        sorts = ["choice"] if options_in(prompt) else [sort for sort in sorts if sort != "choice"]
    found = (locate(said, _EXTRACTORS[sort](prompt)) for sort in sorts)
    return next((answer.start for answer in found if answer), None)
