"""From an estimate to a verdict. The claims choose the rule and its numbers; the rules are here."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from scipy.special import stdtr, stdtrit

from spectral.analysis.estimate import TAIL, Estimate
from spectral.analysis.permutation import Permuted
from spectral.printed import rounding

SMALLEST_EFFECT = 0.05
"""In α, in ρ and in AUC."""
SIZE_MARGIN = 0.15
"""On each side of a printed difference in α."""


class Verdict(StrEnum):
    """Of one claim on one subject."""

    SUPPORTED = "supported"
    REFUTED = "refuted"
    INCONCLUSIVE = "inconclusive"
    UNMEASURED = "unmeasured"


WORST_FIRST = (Verdict.REFUTED, Verdict.INCONCLUSIVE, Verdict.SUPPORTED)


@dataclass(frozen=True)
class Judgement:
    """What a claim's function returns: a verdict, the estimate behind it, and why."""

    verdict: Verdict
    estimate: Estimate
    reason: str
    printed: str = ""
    """The paper's value for this row, to be shown beside ours."""
    details: Mapping[str, float | str] = field(default_factory=dict)
    """Figures that the verdict does not rest on."""
    part: str = ""
    """For a claim of several parts, the one that `estimate` belongs to."""
    p: float | None = None
    """The one-sided p-value behind the verdict, where it has one."""
    null: float = 0.0
    """The value that would be no effect."""

    def because(self, reason: str) -> "Judgement":
        """The same, with a reason that says more than the rule's."""
        return replace(self, reason=reason)

    def beside(self, printed: object = "", details: Mapping[str, float | str] | None = None) -> "Judgement":
        """The same, with the paper's value or with side figures."""
        return replace(
            self, printed=str(printed) or self.printed, details={**self.details, **(details or {})}
        )


def inconclusive(estimate: Estimate, reason: str = "") -> Judgement:
    """For a row that cannot be decided, whatever its estimate."""
    return Judgement(Verdict.INCONCLUSIVE, estimate, reason or estimate.reason or "there is no interval")


def _p(estimate: Estimate, bound: float) -> float:
    """The chance of lying this far from `bound`, with the error that the interval implies on that side."""
    reach = estimate.value - estimate.low if bound < estimate.value else estimate.high - estimate.value
    df = min(estimate.df, 1e9)
    return (
        float(stdtr(df, -abs(estimate.value - bound) / reach * stdtrit(df, 1 - TAIL))) if reach > 0 else 0.0
    )


def direction(
    estimate: Estimate, sign: float, smallest: float = SMALLEST_EFFECT, null: float = 0.0
) -> Judgement:
    """The claim that the quantity lies above (`sign` > 0) or below `null`, by at least `smallest`."""
    return replace(_direction(estimate, sign, smallest, null), null=null)


def _direction(estimate: Estimate, sign: float, smallest: float, null: float) -> Judgement:
    if not estimate.has_interval:
        return inconclusive(estimate)
    sign, side = (1, "above") if sign > 0 else (-1, "below")
    least, most = sorted(sign * (end - null) for end in (estimate.low, estimate.high))
    wanted = null + sign * smallest
    if most < smallest:
        reason = f"the interval does not reach {wanted:.3g}, the smallest effect of interest"
        reason = reason if smallest else f"none of the interval lies {side} {null:g}"
        return Judgement(Verdict.REFUTED, estimate, reason, p=_p(estimate, wanted))
    if least > 0:
        return Judgement(
            Verdict.SUPPORTED, estimate, f"the interval lies {side} {null:g}", p=_p(estimate, null)
        )
    held = f"both {null:g} and {wanted:.3g}" if smallest else f"{null:g}"
    return inconclusive(estimate, f"the interval holds {held}")


def above(tested: Permuted, null: float = 0.0, smallest: float = SMALLEST_EFFECT) -> Judgement:
    """As `direction`, but support needs a permutation test too: an interval knows nothing of a selection."""
    judgement = direction(tested.estimate, +1, smallest, null)
    if judgement.verdict != Verdict.SUPPORTED:
        return judgement
    if tested.p <= TAIL:
        return replace(judgement, p=max(judgement.p or 0.0, tested.p))
    reason = f"{judgement.reason}, but {tested.p:.1%} of permutations give as much"
    return replace(judgement, verdict=Verdict.INCONCLUSIVE, reason=reason, p=None)


def number(estimate: Estimate, low: float, high: float, null: float | None = 0.0) -> Judgement:
    """The claim that the quantity lies from `low` to `high`. `null` is no effect, if any value is."""
    if not estimate.has_interval:
        return inconclusive(estimate)
    band = f"the band {low:.4g} to {high:.4g}"
    if estimate.high < low or estimate.low > high:
        nearest = low if estimate.high < low else high
        return Judgement(
            Verdict.REFUTED, estimate, f"the interval lies outside {band}", p=_p(estimate, nearest)
        )
    if not low <= estimate.value <= high:
        return inconclusive(estimate, f"the estimate is outside {band}, but the interval reaches it")
    if null is not None and estimate.low <= null <= estimate.high:
        return inconclusive(
            estimate, f"the estimate is in {band}, but the interval holds {null:g}, no effect"
        )
    p = None if null is None else _p(estimate, null)
    return Judgement(Verdict.SUPPORTED, estimate, f"the estimate is in {band}", p=p)


def within(estimate: Estimate, low: float, high: float) -> Judgement:
    """The claim of next to no effect. A wide interval shows nothing, so all of it has to lie in the band."""
    judgement = number(estimate, low, high, null=None)
    if judgement.verdict != Verdict.SUPPORTED:
        return judgement
    band = f"the band {low:.4g} to {high:.4g}"
    if estimate.low < low or estimate.high > high:
        return inconclusive(estimate, f"the estimate is in {band}, but the interval leaves it")
    p = max(_p(estimate, low), _p(estimate, high))
    return Judgement(Verdict.SUPPORTED, estimate, f"the interval lies in {band}", p=p)


def size(estimate: Estimate, printed: float) -> Judgement:
    """The claim that a difference in α is the printed one, even where that is next to none."""
    rule = within if abs(printed) < SMALLEST_EFFECT else number
    return rule(estimate, printed - SIZE_MARGIN, printed + SIZE_MARGIN).beside(printed)


def arithmetic(recomputed: Estimate, printed: float, omitted: str = "") -> Judgement:
    """The claim that `printed` follows from printed inputs. `omitted` names an input that may be missing."""
    slack = rounding(printed) + 1e-12
    if recomputed.low - slack <= printed <= recomputed.high + slack:
        return Judgement(Verdict.SUPPORTED, recomputed, "it recomputes, within rounding", str(printed))
    if omitted:
        return inconclusive(recomputed, f"it does not recompute, but {omitted}").beside(printed)
    return Judgement(Verdict.REFUTED, recomputed, "it does not recompute, within rounding", str(printed))


def statement(holds: bool, reason: str, value: float = math.nan, n: int = 0, unit: str = "") -> Judgement:
    """A statement about printed numbers, such as a count or an ordering, that is simply true or false."""
    estimate = Estimate(float(value), float(value), float(value), n, unit)
    return Judgement(Verdict.SUPPORTED if holds else Verdict.REFUTED, estimate, reason)


def all_of(parts: Mapping[str, Judgement]) -> Judgement:
    """A claim that needs every named part. It shows the first part with the worst verdict."""
    name, worst = min(parts.items(), key=lambda part: WORST_FIRST.index(part[1].verdict))
    chances = [part.p for part in parts.values() if part.p is not None and part.verdict == worst.verdict]
    p = None
    if chances:
        p = max(chances) if worst.verdict == Verdict.SUPPORTED else min(1.0, min(chances) * len(parts))
    others = ", and the other parts hold too" if worst.verdict == Verdict.SUPPORTED and len(parts) > 1 else ""
    details = {label: part.estimate.value for label, part in parts.items()}
    return replace(worst, reason=f"{name}: {worst.reason}{others}", part=name, p=p).beside(details=details)
