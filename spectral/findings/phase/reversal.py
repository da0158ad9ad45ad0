"""Δα in a base model and in its fine-tune, compared type by type."""

from dataclasses import dataclass

from spectral.analysis.estimate import Estimate
from spectral.evidence.format import Run
from spectral.findings.phase.compression import alphas, common_prefix, matched_alphas
from spectral.findings.phase.layer_groups import early_and_late
from spectral.findings.phase.task_types import TypeMeans, contrast, paired


@dataclass(frozen=True)
class Reversal:
    """Δα before and after tuning."""

    base: Estimate
    tuned: Estimate
    rise: Estimate
    """The fine-tune's Δα less the base model's."""
    tokens: int | None = None
    """The length of the prefix compared, where counts are equal."""

    @property
    def details(self) -> dict[str, float]:
        """Side figures for the report."""
        figures = {"base Δα": self.base.value, "instruct Δα": self.tuned.value}
        return figures if self.tokens is None else figures | {"tokens": self.tokens}


def _compared(base: TypeMeans, tuned: TypeMeans, tokens: int | None = None) -> Reversal:
    return Reversal(contrast(base), contrast(tuned), contrast(paired(tuned, base)), tokens)


def reversal(base: Run, tuned: Run) -> Reversal:
    """As the paper measures it, on all the tokens that each model reads and writes."""
    return _compared(alphas(base), alphas(tuned))


def matched_reversal(base: Run, tuned: Run) -> Reversal:
    """On one token count for both models and both categories, without the first token or loops."""
    tokens = common_prefix([base, tuned])
    return _compared(matched_alphas(base, tokens), matched_alphas(tuned, tokens), tokens)


def early_rise(base: Run, tuned: Run) -> tuple[Estimate, Estimate]:
    """The rise in the first 60% of the layers, and how far it exceeds the rise in the rest."""
    early, late = map(paired, early_and_late(tuned), early_and_late(base))
    return contrast(early), contrast(paired(early, late))
