"""Δα against the logarithm of model size, within a family."""

from collections.abc import Mapping

import numpy as np

from spectral.analysis.estimate import Line, line
from spectral.evidence.format import Run
from spectral.findings.phase.task_types import by_task
from spectral.models.registry import MODELS


def size_line(deltas: Mapping[str, float]) -> Line:
    """The paper's fit: Δα, by registry key, on ln N with N in billions. The unit is the model."""
    return line(np.log([MODELS[key].billions for key in deltas]), list(deltas.values()), "models")


def slopes(runs: Mapping[str, Run], name: str) -> np.ndarray:
    """Each task's least-squares slope of α on ln N, over runs by registry key: (tasks,).

    Reasoning less recall in these is the slope of Δα, paired by task. So it speaks of these models alone.
    """
    sizes = np.log([MODELS[key].billions for key in runs])
    sizes -= sizes.mean()
    return sizes @ np.array([by_task([run], name) for run in runs.values()]) / (sizes @ sizes)
