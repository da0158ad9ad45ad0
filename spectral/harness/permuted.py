"""The rule for a direction that has a permutation test as well as an interval."""

from dataclasses import replace

from spectral.analysis.estimate import TAIL
from spectral.analysis.permutation import Permuted
from spectral.harness import rules


def above(tested: Permuted, null: float = 0.0, smallest: float = rules.SMALLEST_EFFECT) -> rules.Judgement:
    """As `rules.direction`, but support needs both: an interval knows nothing of what was selected."""
    judgement = rules.direction(tested.estimate, +1, smallest, null)
    if judgement.verdict == rules.Verdict.SUPPORTED:
        if tested.p <= TAIL:
            judgement = replace(judgement, p=max(judgement.p or 0.0, tested.p))
        else:
            reason = f"{judgement.reason}, but {tested.p:.1%} of permutations give as much"
            judgement = replace(judgement, verdict=rules.Verdict.INCONCLUSIVE, reason=reason, p=None)
    return judgement.beside(details={"permutation p": tested.p})
