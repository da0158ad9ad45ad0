"""Whether |∇α| is larger at step boundaries (G §4.6). Every ratio is a geometric mean over generations."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from spectral.analysis.boundaries import boundaries, lookalikes, near
from spectral.analysis.estimate import Estimate, mean
from spectral.analysis.generations import UNIT, generations
from spectral.analysis.permutation import PERMUTATIONS, SEED, Permuted, p_value
from spectral.analysis.steps import movement, spikes
from spectral.evidence.format import Run

ONSET = 15
"""Tokens: the longest initial transient that App. D.1 describes."""
_FEWEST = 3
"""Tokens on each side of a ratio."""


@dataclass(frozen=True)
class Response:
    """The tokens of a response that count. Marks are (kinds, tokens), and the rest (tokens,)."""

    moved: np.ndarray
    steps: np.ndarray
    lookalikes: np.ndarray
    spikes: np.ndarray
    leaving: np.ndarray
    """Where a boundary token drops out of the window."""

    @property
    def step_tokens(self) -> np.ndarray:
        return self.steps.max(0)

    @property
    def on_step(self) -> np.ndarray:
        return near(self.step_tokens)

    @property
    def extents(self) -> np.ndarray:
        """The start and the stop of each unbroken run of boundary tokens: (2, boundaries)."""
        return np.flatnonzero(np.diff(self.step_tokens, prepend=False, append=False)).reshape(-1, 2).T


@cache
def _whole_responses(run: Run) -> list[Response]:
    found = []
    for g in generations(run):
        steps, start = boundaries(g.pieces), g.prompt_length
        leaving = np.concatenate([np.zeros(g.window, bool), steps.any(0)])[: len(g.pieces)]
        found.append(
            Response(movement(g.track)[start:], steps, lookalikes(g.pieces), spikes(g.track)[start:], leaving)
        )
    return found


def responses(run: Run, category: str = "reasoning", *, inside: bool = False) -> Iterator[Response]:
    for generation, response in zip(generations(run), _whole_responses(run), strict=True):
        if generation.category == category:
            yield Response(*(part[..., generation.first(inside) :] for part in vars(response).values()))


def _log_ratio(moved: np.ndarray, here: np.ndarray, there: np.ndarray) -> float:
    """Of the mean |∇α| in two sets of tokens."""
    above, below = (moved[chosen & np.isfinite(moved)] for chosen in (here, there))
    if min(len(above), len(below)) < _FEWEST or not (above.any() and below.any()):
        return math.nan
    return math.log(above.mean() / below.mean())


def _ratio(logs: list[float]) -> Estimate:
    log = mean(logs, UNIT)
    return replace(log, value=math.exp(log.value), low=math.exp(log.low), high=math.exp(log.high))


def _shifted(moved: np.ndarray, here: np.ndarray) -> np.ndarray | None:
    """The log ratio of `here` to elsewhere under each circular shift, from none up, less its mean."""
    if math.isnan(_log_ratio(moved, here, ~here)):
        return None
    known = np.isfinite(moved)
    moved, here = moved[known], here[known]
    total = np.correlate(np.concatenate([moved, moved[:-1]]), here.astype(float))
    means = np.stack([total / here.sum(), (moved.sum() - total) / (~here).sum()])
    # The floor keeps a shift that lands on a motionless stretch from outweighing all the others.
    logs = np.subtract(*np.log(np.maximum(means, 1e-3 * moved.mean())))
    return logs - logs.mean()


def at_boundaries(run: Run, *, inside: bool = False, exact: bool = False) -> Permuted:
    """|∇α| on boundaries over |∇α| elsewhere, against circular shifts. `exact` allows no tolerance."""
    shifts = [_shifted(r.moved, r.step_tokens if exact else r.on_step) for r in responses(run, inside=inside)]
    usable = [logs for logs in shifts if logs is not None]
    estimate = _ratio([logs[0] for logs in usable])
    if not usable:
        return Permuted(estimate)
    rng = np.random.default_rng(SEED)
    draws = [logs[np.r_[0, rng.integers(len(logs), size=PERMUTATIONS)]] for logs in usable]
    return Permuted(estimate, p_value(np.mean(draws, axis=0)))


def against_lookalikes(run: Run) -> Estimate:
    """|∇α| on boundaries over that on tokens of the same kind which end no step, kind by kind."""
    logs = []
    for r in responses(run, inside=True):
        kinds = zip(near(r.steps), near(r.lookalikes) & ~r.on_step, strict=True)
        logs.append(mean([_log_ratio(r.moved, step, alike) for step, alike in kinds], "kinds").value)
    return _ratio(logs)


def against_echo(run: Run) -> Estimate:
    """|∇α| as a boundary enters the window over that as it leaves, where the two do not coincide."""
    marks = [(r.moved, r.on_step, near(r.leaving)) for r in responses(run, inside=True)]
    return _ratio([_log_ratio(moved, enters & ~leaves, leaves & ~enters) for moved, enters, leaves in marks])


def onset(run: Run, category: str = "factual", *, inside: bool = False) -> Estimate:
    """|∇α| over the first tokens that count, over that of the later ones."""
    marks = [(r.moved, np.arange(len(r.moved)) < ONSET) for r in responses(run, category, inside=inside)]
    return _ratio([_log_ratio(moved, early, ~early) for moved, early in marks])


def detection(run: Run) -> dict[str, float]:
    """How `spikes` does against the text's boundaries, and how its marks do when shifted at random."""
    hits, found, chance_hits, chance_found, marked, wanted = np.zeros(6)
    for r in responses(run):
        starts, stops = r.extents
        if tokens := len(r.spikes):
            reached = np.cumsum(np.r_[0, np.tile(near(r.spikes), 2)])
            caught = (
                reached[stops[:, None] + np.arange(tokens)] > reached[starts[:, None] + np.arange(tokens)]
            )
            marked, wanted = marked + r.spikes.sum(), wanted + len(starts)
            hits, chance_hits = (
                hits + (r.spikes & r.on_step).sum(),
                chance_hits + r.spikes.sum() * r.on_step.mean(),
            )
            found, chance_found = found + caught[:, 0].sum(), chance_found + caught.mean(1).sum()
    with np.errstate(invalid="ignore"):
        return {
            "spikes": marked,
            "boundaries": wanted,
            "spike precision": hits / marked,
            "precision by chance": chance_hits / marked,
            "spike recall": found / wanted,
            "recall by chance": chance_found / wanted,
        }


def around_boundaries(run: Run, lags: np.ndarray) -> np.ndarray:
    """Mean |∇α| at each lag from a boundary's first token, as a multiple of its response's mean."""
    rows = [np.full(len(lags), np.nan)]
    for r in responses(run, inside=True):
        if np.nansum(r.moved) > 0:
            reach = np.abs(lags).max()
            padded = np.pad(r.moved / np.nanmean(r.moved), reach, constant_values=np.nan)
            rows.extend(padded[reach + r.extents[0][:, None] + lags])
    return np.ma.masked_invalid(rows).mean(0).filled(np.nan)
