"""Δα against the logarithm of model size, within a family. The unit is the model."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from spectral.analysis.estimate import Estimate, Line, line
from spectral.evidence.format import Run
from spectral.findings.phase.compression import common_prefix, delta, matched_alphas
from spectral.findings.phase.task_types import contrast
from spectral.models.registry import MODELS


def size_line(deltas: Mapping[str, float]) -> Line:
    """Δα, by registry key, on ln N with N in billions."""
    return line(np.log([MODELS[key].billions for key in deltas]), list(deltas.values()), "models")


@dataclass(frozen=True)
class Ladder:
    """The Δα of one family's models."""

    deltas: Mapping[str, Estimate]
    """By registry key."""
    tokens: int | None = None
    """The length of the prefix compared, where counts are equal."""

    def line(self, without: str = "") -> Line:
        """The fit to all the models, or to all but one."""
        return size_line({key: estimate.value for key, estimate in self.deltas.items() if key != without})

    @property
    def details(self) -> dict[str, float]:
        """Side figures for the report."""
        fitted = self.line()
        figures = {"intercept": fitted.intercept, "R²": fitted.r2}
        figures |= {f"Δα of {key}": estimate.value for key, estimate in self.deltas.items()}
        return figures if self.tokens is None else figures | {"tokens": self.tokens}


def ladder(runs: Mapping[str, Run]) -> Ladder:
    """Δα as the paper measures it."""
    return Ladder({key: delta(run) for key, run in runs.items()})


def matched_ladder(runs: Mapping[str, Run]) -> Ladder:
    """On one token count for all the models, without the first token or loops."""
    tokens = common_prefix(runs.values())
    return Ladder({key: contrast(matched_alphas(run, tokens)) for key, run in runs.items()}, tokens)
