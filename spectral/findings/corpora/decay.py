"""The shape of a corpus's spectrum, from a `spectrum` run. Intervals leave out one segment at a time."""

from collections.abc import Callable

import numpy as np

from spectral.analysis.estimate import Estimate, jackknife, line, mean
from spectral.corpus.fits import exponential, participation, power_law
from spectral.corpus.protocol import KEPT, PARTS, SEGMENTS, VALUES, predicted_depth
from spectral.evidence.format import Run

UNIT = "segments"
QUARTER = f"1/{SEGMENTS}"


def rows(run: Run, name: str, variant: str, part: str = "whole") -> np.ndarray:
    return run[name][(run["variant"] == variant) & (run["part"] == part)]


def spectra(run: Run, variant: str, part: str = "whole") -> list[np.ndarray]:
    return [values[np.isfinite(values)] for values in rows(run, "singular_values", variant, part)]


def whole(run: Run, variant: str = "bigram") -> np.ndarray:
    return spectra(run, variant)[0]


def _jackknifed(of_whole: float, without: list[float]) -> Estimate:
    def statistic(kept: np.ndarray) -> float:
        absent = np.setdiff1d(np.arange(len(without)), kept)
        return without[absent[0]] if len(absent) else of_whole

    return jackknife(statistic, np.arange(len(without)), UNIT)


def across(statistic: Callable[..., float], *sources: tuple[Run, str]) -> Estimate:
    """`statistic` of one spectrum from each (run, variant)."""
    without = zip(*(spectra(*source, "without") for source in sources), strict=True)
    return _jackknifed(
        statistic(*(whole(*source) for source in sources)), [statistic(*each) for each in without]
    )


def of(statistic: Callable[..., float], run: Run, *variants: str) -> Estimate:
    """`statistic` of the spectra of `variants`, the bigram matrix's by default."""
    return across(statistic, *((run, variant) for variant in variants or ["bigram"]))


def ratio(values: np.ndarray) -> float:
    return exponential(values).ratio


def coverage(run: Run) -> Estimate:
    return _jackknifed(rows(run, "coverage", "bigram")[0], list(rows(run, "coverage", "bigram", "without")))


def knee(values: np.ndarray) -> float:
    """S[4]/S[3] less S[2]/S[1], the two ratios that §3.1 compares."""
    return float(values[4] / values[3] - values[2] / values[1]) if len(values) > 4 else np.nan


def advantage(run: Run) -> Estimate:
    """R² of the exponential less R² of the power law. Both are lines through ln S, with two parameters."""
    return of(lambda values: exponential(values).r2 - power_law(values).r2, run)


def distance_from_shuffled(run: Run) -> Estimate:
    """How far λ moves when the words are shuffled, counted toward the side that the whole corpus moves to."""
    side = np.copysign(1, ratio(whole(run, "shuffled")) - ratio(whole(run)))
    return of(lambda text, shuffled: side * (ratio(shuffled) - ratio(text)), run, "bigram", "shuffled")


def kept_effect(run: Run) -> Estimate:
    """PR of the most values recorded, over PR of the paper's 100."""
    return of(lambda values: participation(values) / participation(values[:VALUES]), run, "kept")


def depth_by_kept(run: Run) -> dict[int, int]:
    return {kept: predicted_depth(participation(whole(run, "kept")[:kept])) for kept in KEPT}


def _log_ratios(run: Run, part: str) -> np.ndarray:
    return np.log([participation(values) for values in spectra(run, "bigram", part)])


def growth(run: Run) -> Estimate:
    """β in PR ∝ size^β, fitted within each segment, from its smallest parts up to all of it."""
    counts = [count for count in PARTS if count >= SEGMENTS]
    logs = np.array([_log_ratios(run, f"1/{count}").reshape(SEGMENTS, -1).mean(1) for count in counts])
    return mean([line(-np.log(counts), segment, "sizes").slope.value for segment in logs.T], UNIT)


def overall_growth(run: Run) -> float:
    """β up to the whole corpus, of which there is only one, so that it has no interval."""
    logs = [_log_ratios(run, part).mean() for part in [*(f"1/{count}" for count in PARTS), "whole"]]
    return line(-np.log([*PARTS, 1]), logs, "sizes").slope.value
