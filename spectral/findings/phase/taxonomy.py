"""The shift in α from prompt to response, and what is left of it without loops, length and repetition."""

from collections.abc import Sequence

import numpy as np

from spectral.analysis.estimate import Estimate, jackknife
from spectral.evidence.format import Run
from spectral.evidence.transcripts import token_counts
from spectral.findings.phase.task_types import UNIT, by_task, type_means

_MATCHED = ("response_matched", "prompt_matched")


def shifts(runs: Sequence[Run], estimator: str, response: str = "response") -> np.ndarray:
    """Response α less prompt α, by the `estimator` `alpha` or `paper_alpha`, averaged over runs: (tasks,)."""
    return by_task(runs, f"{estimator}.{response}") - by_task(runs, f"{estimator}.prompt")


def looped_share(run: Run) -> float:
    """The share of response tokens that come after a loop has begun."""
    return 1 - float(run["unlooped_length"].sum() / max(run["response_length"].sum(), 1))


def controlled_shift(runs: Sequence[Run], less: Sequence[Run] = ()) -> Estimate:
    """The shift between equally long spans with no loop, at equal repetition; `less` that of other runs.

    It is where a line through the task types meets no shift in distinct tokens. Each side has its own line.
    """
    sides = np.stack([_matched(side) for side in (runs, less) if side], axis=1)
    by_type = type_means(runs[0], np.where(np.isfinite(sides).all((1, 2), keepdims=True), sides, np.nan))

    def statistic(types: np.ndarray) -> float:
        first, *second = (_intercept(*side.T) for side in types.swapaxes(0, 1))
        return first - sum(second)

    return jackknife(statistic, by_type[np.isfinite(by_type).all((1, 2))], UNIT)


def _matched(runs: Sequence[Run]) -> np.ndarray:
    """Each task's shift in log distinct tokens and in α, averaged over the runs: (tasks, 2)."""
    response, prompt = (by_task(runs, f"alpha.{span}") for span in _MATCHED)
    distinct = [[counts.distinct for counts in token_counts(run, _MATCHED).values()] for run in runs]
    variety = np.log(np.maximum(distinct, 1)).mean(0)
    return np.column_stack([variety[0] - variety[1], response - prompt])


def _intercept(x: np.ndarray, y: np.ndarray) -> float:
    return float(np.linalg.lstsq(np.column_stack([np.ones(len(x)), x]), y)[0][0])
