"""How far the decay rate, −ln λ, moves with the segment, the window and the vocabulary. All in per cent."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtri

from spectral.analysis.estimate import TAIL, Estimate, mean
from spectral.corpus.fits import exponential, participation
from spectral.corpus.protocol import COVERAGES, WINDOWS
from spectral.evidence.format import Run
from spectral.findings.corpora.decay import QUARTER, UNIT, of, spectra, whole

WINDOWED = [f"window{window}" for window in WINDOWS]
COVERING = [f"cover{share}" for share in COVERAGES]


def rate(values: np.ndarray) -> float:
    """NaN for a flat spectrum, since every figure here is relative to a rate."""
    return exponential(values).decay or np.nan


def segment_rates(run: Run, variant: str = "bigram") -> np.ndarray:
    return np.array([rate(values) for values in spectra(run, variant, QUARTER)])


def variation(run: Run, variant: str = "bigram") -> Estimate:
    """The segments' coefficient of variation, with the χ² interval of a standard deviation."""
    rates = segment_rates(run, variant)
    df, value = len(rates) - 1, float(100 * rates.std(ddof=1) / rates.mean())
    if not value > 0:
        return Estimate(value, n=len(rates), unit=UNIT, reason="the segments are identical, or have no decay")
    low, high = value * np.sqrt(df / chdtri(df, [TAIL, 1 - TAIL]))
    return Estimate(value, float(low), float(high), len(rates), UNIT, df)


def relative_range(rates: Sequence[float] | np.ndarray) -> float:
    return float(100 * np.ptp(rates) / np.mean(rates))


def rate_range(run: Run, variants: Sequence[str]) -> Estimate:
    return of(lambda *each: relative_range([rate(values) for values in each]), run, *variants).nonnegative()


def window_effect(run: Run) -> Estimate:
    """The change in PR from the narrowest window to the widest."""
    ends = WINDOWED[0], WINDOWED[-1]
    return of(lambda narrow, wide: 100 * (participation(wide) / participation(narrow) - 1), run, *ends)


def size_effect(run: Run) -> Estimate:
    """A segment's rate against the whole corpus's."""
    return mean(100 * (segment_rates(run) / rate(whole(run)) - 1), UNIT)


def order_effect(run: Run) -> Estimate:
    """A segment's rate against that of as many shuffled words."""
    return mean(100 * (segment_rates(run) / segment_rates(run, "shuffled") - 1), UNIT)
