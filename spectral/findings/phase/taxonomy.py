"""The shift in α from prompt to response, and what is left of it without loops, length and repetition."""

from collections.abc import Sequence

import numpy as np

from spectral.analysis.estimate import Estimate, jackknife
from spectral.evidence.format import Run
from spectral.evidence.summaries import token_counts
from spectral.findings.phase.task_types import UNIT, by_task, type_means

_MATCHED = ("response_matched", "prompt_matched")


def shifts(runs: Sequence[Run], estimator: str, response: str = "response") -> np.ndarray:
    """Response α less prompt α, by the `estimator` `alpha` or `paper_alpha`, averaged over runs: (tasks,)."""
    return by_task(runs, f"{estimator}.{response}") - by_task(runs, f"{estimator}.prompt")


def looped_share(run: Run) -> float:
    """The share of response tokens that come after a loop has begun."""
    return 1 - float(run["unlooped_length"].sum() / max(run["response_length"].sum(), 1))


def matched_shifts(runs: Sequence[Run]) -> np.ndarray:
    """The shift between equally long spans with no loop, beside that in log distinct tokens: (tasks, 2)."""
    response, prompt = (by_task(runs, f"alpha.{span}") for span in _MATCHED)
    distinct = np.array(
        [[counts.distinct for counts in token_counts(run, _MATCHED).values()] for run in runs]
    )
    variety = np.log(np.maximum(distinct, 1)).mean(0)
    return np.column_stack([response - prompt, variety[0] - variety[1]])


def at_equal_repetition(run: Run, matched: np.ndarray) -> Estimate:
    """Where the line through the task types' `matched_shifts` meets no shift in distinct tokens."""

    def intercept(types: np.ndarray) -> float:
        design = np.column_stack([np.ones(len(types)), types[:, 1]])
        return float(np.linalg.lstsq(design, types[:, 0])[0][0])

    by_type = type_means(run, np.where(np.isfinite(matched[:, :1]), matched, np.nan))
    return jackknife(intercept, by_type[np.isfinite(by_type).all(1)], UNIT)
