"""Whether |∇α| is larger at step boundaries (G §4.6). Every ratio is a geometric mean over generations."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from spectral.analysis.estimate import Estimate, finite_mean, mean
from spectral.analysis.permutation import PERMUTATIONS, SEED, Permuted, p_value
from spectral.analysis.steps import movement, spikes
from spectral.evidence.format import Run
from spectral.findings.dynamics.boundaries import boundaries, lookalikes, near
from spectral.findings.dynamics.generations import UNIT, Generation, generations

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
    repeats: np.ndarray
    """Where the window gains or loses a repeated token, and with it a small singular value."""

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


def _response(g: Generation) -> Response:
    steps, start = boundaries(g.pieces), g.prompt_length
    windows = sliding_window_view(np.pad(g.tokens, (g.window, 0), mode="edge"), g.window)
    distinct = np.count_nonzero(np.diff(np.sort(windows)), axis=1)
    return Response(
        moved=movement(g.track)[start:],
        steps=steps,
        lookalikes=lookalikes(g.pieces),
        spikes=spikes(g.track)[start:],
        leaving=np.pad(steps.any(0), (g.window, 0))[: len(g.pieces)],
        repeats=np.diff(distinct)[start:] != 0,
    )


@cache
def _whole_responses(run: Run) -> list[Response]:
    return [_response(generation) for generation in generations(run)]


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
    return mean(logs, UNIT).mapped(math.exp)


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
    """How `spikes` does against the text's boundaries, and how its marks do under all circular shifts."""
    counts: defaultdict[str, float] = defaultdict(float)
    for r in responses(run):
        if not len(r.spikes):
            continue
        (starts, stops), shifts = r.extents[..., None], np.arange(len(r.spikes))
        reached = np.cumsum(np.r_[0, np.tile(near(r.spikes), 2)])
        caught = reached[stops + shifts] > reached[starts + shifts]
        counts["spikes"] += r.spikes.sum()
        counts["boundaries"] += len(starts)
        counts["recall"] += caught[:, 0].sum()
        counts["recall by chance"] += caught.mean(1).sum()
        for name, tokens in (("precision", r.on_step), ("share at a repeat", r.repeats)):
            counts[name] += (r.spikes & tokens).sum()
            counts[f"{name} by chance"] += r.spikes.sum() * tokens.mean()
    totals = {name: counts[name] for name in ("spikes", "boundaries")}
    wholes = {"precision": "spikes", "recall": "boundaries", "share at a repeat": "spikes"}
    return totals | {
        name: counts[name] / (totals[whole] or math.nan)
        for share, whole in wholes.items()
        for name in (share, f"{share} by chance")
    }


def around_boundaries(run: Run, lags: np.ndarray) -> np.ndarray:
    """|∇α| at each lag from a boundary's first token, over its response's mean. Responses weigh the same."""
    rows = [np.full(len(lags), np.nan)]
    for r in responses(run, inside=True):
        if np.nansum(r.moved) > 0 and r.steps.any():
            reach = np.abs(lags).max()
            padded = np.pad(r.moved / np.nanmean(r.moved), reach, constant_values=np.nan)
            rows.append(finite_mean(padded[reach + r.extents[0][:, None] + lags], 0))
    return finite_mean(np.array(rows), 0)
