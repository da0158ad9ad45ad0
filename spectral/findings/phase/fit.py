"""How well a power law describes the spectra."""

import math

import numpy as np

from spectral.analysis.estimate import Estimate
from spectral.evidence.format import Run
from spectral.findings.phase.task_types import level, type_means


def quality(run: Run, span: str = "whole") -> Estimate:
    """Mean R² over layers and task types."""
    return level(type_means(run, run[f"r2.{span}"]))


def context(run: Run) -> dict[str, float]:
    """R² at its worst, and on other spans."""
    return {
        "least R²": float(np.fmin.reduce(run["r2.whole"], axis=None, initial=math.nan)),
        "prompt R²": quality(run, "prompt").value,
        "response R²": quality(run, "response").value,
        "first token out": quality(run, "whole_tail").value,
        "loops out": quality(run, "whole_unlooped").value,
    }
