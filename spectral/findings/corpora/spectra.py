"""Estimates from a corpus's `spectrum` run. Intervals leave out one segment of the text at a time."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import chdtri

from spectral.analysis.estimate import TAIL, Estimate, jackknife
from spectral.corpus.fits import exponential, participation
from spectral.corpus.protocol import SEGMENTS, VALUES, predicted_depth
from spectral.evidence.format import Run

UNIT = "segments"


def _rows(run: Run, name: str, variant: str, part: str) -> np.ndarray:
    return run[name][(run["variant"] == variant) & (run["part"] == part)]


def _spectra(run: Run, variant: str, part: str) -> list[np.ndarray]:
    return [values[np.isfinite(values)] for values in _rows(run, "singular_values", variant, part)]


def whole(run: Run, variant: str) -> np.ndarray:
    """The singular values of one variant of the whole text's matrix."""
    return _spectra(run, variant, "whole")[0]


def formula(run: Run, variant: str, kept: int = VALUES) -> int:
    """The depth that the paper's formula gives when so many singular values are kept."""
    return predicted_depth(participation(whole(run, variant)[:kept]))


def _jackknifed(of_whole: float, without: Sequence[float]) -> Estimate:
    def statistic(kept: np.ndarray) -> float:
        absent = np.setdiff1d(np.arange(len(without)), kept)
        return without[absent[0]] if len(absent) else of_whole

    return jackknife(statistic, np.arange(len(without)), UNIT)


def estimate(statistic: Callable[..., float], run: Run, *variants: str) -> Estimate:
    """`statistic` of one spectrum for each of `variants`."""
    without = zip(*(_spectra(run, variant, "without") for variant in variants), strict=True)
    return _jackknifed(
        statistic(*(whole(run, variant) for variant in variants)), [statistic(*each) for each in without]
    )


def _per_cent(before: np.ndarray, after: np.ndarray) -> float:
    return 100 * (participation(after) / participation(before) - 1)


def change(run: Run, before: str, after: str) -> Estimate:
    """In the participation ratio, and so in the unrounded depth, between two variants. In per cent."""
    return estimate(_per_cent, run, before, after)


def change_with_all_values(run: Run) -> Estimate:
    """The same, from the paper's 100 singular values to all that were recorded."""
    return estimate(lambda values: _per_cent(values[:VALUES], values), run, "kept")


def coverage(run: Run) -> Estimate:
    """The share of the text that the vocabulary covers."""
    (of_whole,), without = (_rows(run, "coverage", "bigram", part) for part in ("whole", "without"))
    return _jackknifed(of_whole, list(without))


def variation(run: Run) -> Estimate:
    """The coefficient of variation of the segments' decay rates, in per cent, with its χ² interval."""
    rates = np.array([exponential(values).decay for values in _spectra(run, "bigram", f"1/{SEGMENTS}")])
    if np.ptp(rates) == 0:
        return Estimate(0.0, n=len(rates), unit=UNIT, reason="the segments are identical, or have no decay")
    df, value = len(rates) - 1, float(100 * rates.std(ddof=1) / rates.mean())
    low, high = value * np.sqrt(df / chdtri(df, [TAIL, 1 - TAIL]))
    return Estimate(value, float(low), float(high), len(rates), UNIT, df)


def implied_ratio(indices: Sequence[int], values: Sequence[float]) -> Estimate:
    """The participation ratio of values known only at `indices`: interpolated, and bounded as they fall."""
    known, every = np.array(values, dtype=float), np.arange(indices[-1] + 1)
    between = np.exp(np.interp(np.log(every + 1), np.log(np.add(indices, 1)), np.log(known)))
    floor = known[np.searchsorted(indices, every)]
    ceiling = known[np.searchsorted(indices, every, "right") - 1]
    # The ratio rises with any value below Σσ²/Σσ, and the unknown ones all are.
    return Estimate(
        participation(between), participation(floor), participation(ceiling), len(known), "printed numbers"
    )
