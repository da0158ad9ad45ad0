"""The shape of α over the layers, as differences between quarters of them, paired by task type."""

from collections.abc import Iterable

from spectral.analysis.estimate import Estimate
from spectral.evidence.format import Run
from spectral.findings.phase.layer_groups import QUARTERS, quarters
from spectral.findings.phase.task_types import level, paired


def steps(run: Run, span: str, pairs: Iterable[tuple[int, int]]) -> dict[str, Estimate]:
    """For each (a, b), α in quarter a less α in quarter b, counting from 0."""
    means = list(quarters(run, span).values())
    return {f"{QUARTERS[a]} less {QUARTERS[b]}": level(paired(means[a], means[b])) for a, b in pairs}


def levels(run: Run, span: str) -> dict[str, float]:
    """Mean α in each quarter of the layers."""
    return {f"α, {name}": level(means).value for name, means in quarters(run, span).items()}
