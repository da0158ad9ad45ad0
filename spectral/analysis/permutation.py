"""An estimate together with its test against permuted or redrawn labels."""

import math
from dataclasses import dataclass

import numpy as np

from spectral.analysis.estimate import Estimate

PERMUTATIONS = 1000
"""The paper's number (§3.2)."""
SEED = 0


@dataclass(frozen=True)
class Permuted:
    """An estimate, and how often labels that owe nothing to the signal do as well."""

    estimate: Estimate
    p: float = math.nan
    """One-sided: the share of arrangements that give as much as the true one."""


def p_value(statistics: np.ndarray) -> float:
    """The true arrangement's statistic comes first, and counts among the others."""
    return float(np.mean(statistics >= statistics[0] - 1e-12))
