"""Δα, reasoning less recall: on models' own responses as the paper measures it, and on fixed texts."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spectral.analysis.estimate import Estimate
from spectral.evidence.format import Run
from spectral.evidence.transcripts import token_counts
from spectral.findings.phase.contrast import groups_in, two_groups
from spectral.findings.phase.task_types import CATEGORIES, UNIT, by_task, reasoning_less_recall

BY_THE_PAPER, OURS = "paper_alpha.whole", "alpha.whole"
"""The whole transcript's α, by each estimator."""


def delta(runs: Sequence[Run], name: str) -> Estimate:
    """Δα of one model, or of the mean of several, with nothing held equal."""
    return reasoning_less_recall(runs[0], by_task(runs, name))


def adjusted(texts: Sequence[Run], values: np.ndarray, *also_equal: np.ndarray) -> Estimate:
    """Reasoning less recall in a value for each fixed text, at equal length, repetition and `also_equal`.

    Tokenizers differ, so a text's counts are averaged over the runs.
    """
    if not set(CATEGORIES) <= set(groups_in(texts[0])):
        return Estimate(math.nan, unit=UNIT, reason="the texts do not hold both reasoning and recall")
    groups = two_groups(texts[0])
    counts = np.mean([token_counts(run, ["whole"])["whole"] for run in texts], axis=0)
    tokens, distinct = counts[:, groups.rows]
    return replace(groups, tokens=tokens, distinct=distinct).controlled(values, *also_equal)
