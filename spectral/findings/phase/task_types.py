"""From tasks to task types, the unit of inference: prompts of one type share a template, so vary together.

Models answer the same tasks, so they are not independent either. A pool averages them task by task, and the
task type stays the unit.
"""

from collections.abc import Iterable

import numpy as np

from spectral.analysis.estimate import Estimate, finite_mean, mean, welch
from spectral.evidence.format import Run

UNIT = "task types"
CATEGORIES = ("reasoning", "factual")
"""The two that the paper compares: a difference is the first less the second."""


def by_task(runs: Iterable[Run], name: str) -> np.ndarray:
    """A (tasks, layers) array, averaged over layers and then over runs of the same tasks: (tasks,)."""
    return np.mean([finite_mean(run[name], 1) for run in runs], axis=0)


def type_means(run: Run, values: np.ndarray, category: str | None = None) -> np.ndarray:
    """The mean of `values`, (tasks, ...), over each task type, of one category or of all: (types, ...)."""
    kinds = run["kind"] if category is None else run["kind"][run["category"] == category]
    means = [finite_mean(values[run["kind"] == kind], 0) for kind in dict.fromkeys(kinds.tolist())]
    return np.reshape(means, (len(means), *values.shape[1:]))


def level(run: Run, values: np.ndarray, category: str | None = None) -> Estimate:
    """The mean of a value for each task, over all types or over those of one category."""
    return mean(type_means(run, values, category), UNIT)


def reasoning_less_recall(run: Run, values: np.ndarray) -> Estimate:
    """Of a value for each task, by Welch's test on the task types."""
    reasoning, recall = (type_means(run, values, category) for category in CATEGORIES)
    return welch(reasoning, recall, UNIT)
