"""Δα, reasoning less factual, as the paper measures it and at equal token counts."""

import math
from collections.abc import Iterable
from typing import Literal

import numpy as np

from spectral.analysis.estimate import Estimate, finite_mean
from spectral.evidence.format import Run
from spectral.evidence.spans import PREFIXES
from spectral.findings.phase.layer_groups import early_and_late, quarters
from spectral.findings.phase.task_types import UNIT, TypeMeans, contrast, level, type_means

Span = Literal["whole", "response"]
_PREFIX = {"whole": "question", "response": "response"}


def alphas(run: Run, span: str = "whole") -> TypeMeans:
    """Each task type's mean α of a span."""
    return type_means(run, run[f"alpha.{span}"])


def delta(run: Run, span: str = "whole") -> Estimate:
    """Δα of a span, with no control."""
    return contrast(alphas(run, span))


def _room(run: Run, span: Span, response: str = "unlooped_length") -> np.ndarray:
    """How many tokens each task has from the start of the span's prefixes to the end of `response`."""
    if span == "response":
        return run[response]
    return run["prompt_length"] - np.maximum(1, run["question_start"]) + run[response]


def _reached(run: Run, room: np.ndarray) -> int:
    rooms = [room[run["category"] == category] for category in ("reasoning", "factual")]
    return max(
        (count for count in PREFIXES if all(2 * (r >= count).sum() >= len(r) for r in rooms)), default=0
    )


def common_prefix(runs: Iterable[Run], span: Span = "whole") -> int:
    """The longest prefix that half of each category's tasks reach before looping, in every run; or 0.

    It depends on lengths alone, so the choice cannot favour a result.
    """
    return min(_reached(run, _room(run, span)) for run in runs)


def _prefix_alphas(run: Run, span: Span, tokens: int, room: np.ndarray) -> TypeMeans:
    if not tokens:
        return {}
    alpha = run[f"alpha.{_PREFIX[span]}_{tokens}"]
    return type_means(run, np.where((room >= tokens)[:, None], alpha, math.nan))


def matched_alphas(run: Run, tokens: int, span: Span = "whole") -> TypeMeans:
    """α of a prefix without the first token, from the tasks that reach its end before looping."""
    return _prefix_alphas(run, span, tokens, _room(run, span))


def matched_delta(run: Run, span: Span = "whole") -> Estimate:
    """Δα with all three controls: equal token counts, no first token and no loops."""
    if tokens := common_prefix([run], span):
        return contrast(matched_alphas(run, tokens, span))
    reason = f"most tasks of a category end or loop within {PREFIXES[0]} tokens"
    return Estimate(math.nan, unit=UNIT, reason=reason)


def delta_by_quarter(run: Run) -> dict[str, Estimate]:
    """Δα in each quarter of the layers."""
    return {name: contrast(means) for name, means in quarters(run).items()}


def fading(run: Run) -> Estimate:
    """|Δα| in the early layers less |Δα| in the late ones, paired by type."""
    early, late = early_and_late(run)
    first, second = (math.copysign(1, contrast(means).value) for means in (early, late))
    return contrast({name: first * early[name] - second * late[name] for name in early})


def context(run: Run) -> dict[str, float]:
    """What Δα is made of, the random baseline, and Δα under the estimator as printed."""
    means = alphas(run)
    tokens = type_means(run, (run["prompt_length"] + run["response_length"])[:, None])
    figures = {f"{name} α": level(means, name).value for name in ("reasoning", "factual", "random")}
    figures |= {f"{name} tokens": level(tokens, name).value for name in ("reasoning", "factual")}
    as_printed = run["as_printed.whole"]
    same_tasks = np.where(np.isfinite(as_printed), run["alpha.whole"], math.nan)
    return figures | {
        "random less factual": contrast(means, "random").value,
        "Δα of the response": delta(run, "response").value,
        "Δα, estimator as printed": contrast(type_means(run, as_printed)).value,
        "Δα of those tasks, our estimator": contrast(type_means(run, same_tasks)).value,
    }


def controls(run: Run, span: Span = "whole") -> dict[str, float]:
    """What the matched prefix keeps, and Δα under each control by itself."""
    tokens = common_prefix([run], span)
    kept = _room(run, span) >= tokens
    with_loops = _room(run, span, "response_length")
    longer = _reached(run, with_loops)
    figures = {"tokens": float(tokens)} | {
        f"share of {name} tasks kept": float(finite_mean(kept[run["category"] == name]))
        for name in ("reasoning", "factual")
    }
    figures |= {
        "no control": delta(run, span).value,
        "equal counts, loops in": contrast(_prefix_alphas(run, span, longer, with_loops)).value,
        "tokens, loops in": float(longer),
        "loops out only": delta(run, f"{span}_unlooped").value,
        "random less factual": contrast(matched_alphas(run, tokens, span), "random").value,
    }
    if span == "whole":
        figures["first token out only"] = delta(run, "whole_tail").value
        figures["response, all controls"] = matched_delta(run, "response").value
    return figures
