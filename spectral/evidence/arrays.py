"""The names of a model's arrays, so that one that a run lacks is told from one that is mistyped."""

from collections.abc import Iterable
from difflib import get_close_matches

from spectral.errors import SpectralError
from spectral.evidence.spans import PAPER_SPANS, SPANS, spans_by_the_paper

OF_SINGULAR_VALUES = ("effective_rank", "spectral_entropy", "participation_ratio", "matrix_entropy")
SUMMARIES = (*OF_SINGULAR_VALUES, "uncentred_entropy", "first_token_ratio")
"""Columns of a profile, stored as `<name>.whole`. The first four are stored for the paper's three spans."""
_BY_SPAN = ("alpha", "r2", "rank", "distinct_tokens")
"""Each is stored as `<family>.<span>`, for any span."""
_BEFORE_THE_ANSWER = (
    "chain_of_embedding",
    "probe_states",
    "effective_rank.whole_before_answer",
    "hidden_score.whole_before_answer",
)
_OTHERS = (
    *("entropies", "thinking", "guess_rate", "windows", "paper_windows", "layer_similarity"),
    *(f"{name}.whole" for name in SUMMARIES),
    *(f"{name}.{span}" for name in OF_SINGULAR_VALUES for span in PAPER_SPANS),
    *(f"{name}.{span}" for name in ("paper_alpha", "paper_r2") for span in spans_by_the_paper("phase")),
)


class _NoSuchArray(SpectralError, KeyError):
    __str__ = SpectralError.__str__  # A KeyError would show its message in quotes.


class MissingArray(_NoSuchArray):
    """An array that this run lacks, and that refreshing it adds."""


class UnknownArray(_NoSuchArray):
    """A name that no run has."""

    def __init__(self, name: str, held: Iterable[str]) -> None:
        held = sorted(held)
        families: dict[str, list[str]] = {}
        for family, _, member in (one.partition(".") for one in held):
            families.setdefault(family, []).append(member)
        listed = [
            f"{family}.{{{', '.join(members)}}}" if any(members) else family
            for family, members in families.items()
        ]
        near = "".join(f" Did you mean {one}?" for one in get_close_matches(name, held, 1))
        super().__init__(f"This run has no array named {name!r}.{near} It has: {'; '.join(listed)}.")


def can_be_added(name: str) -> bool:
    """Whether `spectral refresh --all` stores this array."""
    family, _, span = name.partition(".")
    return name in (*_BEFORE_THE_ANSWER, *_OTHERS) or (family in _BY_SPAN and span in SPANS)


def follows_the_answer(name: str) -> bool:
    """Whether this array depends on where the grader finds the answer."""
    return name in _BEFORE_THE_ANSWER or name.endswith("_before_answer")
