"""From tasks to task types, the unit of inference: prompts of one type share a template, so vary together."""

import numpy as np

from spectral.analysis.estimate import Estimate, finite_mean, mean, welch
from spectral.evidence.format import Run

UNIT = "task types"
TypeMeans = dict[tuple[str, str], float]
"""One value for each (category, task type); NaN where none of its tasks has one."""


def type_means(run: Run, values: np.ndarray) -> TypeMeans:
    """The mean of `values`, (tasks, layers), over the layers and then over the tasks of each type."""
    by_task = finite_mean(values, 1)
    members: dict[tuple[str, str], list[int]] = {}
    for task, name in enumerate(zip(run["category"].tolist(), run["kind"].tolist(), strict=True)):
        members.setdefault(name, []).append(task)
    return {name: float(finite_mean(by_task[tasks])) for name, tasks in members.items()}


def paired(first: TypeMeans, second: TypeMeans) -> TypeMeans:
    """`first` less `second`, for the types that both have."""
    return {name: value - second[name] for name, value in first.items() if name in second}


def _of(means: TypeMeans, category: str | None) -> list[float]:
    return [value for (its, _), value in means.items() if category in (None, its)]


def level(means: TypeMeans, category: str | None = None) -> Estimate:
    """The mean over all types, or over those of one category."""
    return mean(_of(means, category), UNIT)


def contrast(means: TypeMeans, category: str = "reasoning") -> Estimate:
    """The types of `category` less the factual ones, by Welch's test."""
    return welch(_of(means, category), _of(means, "factual"), UNIT)
