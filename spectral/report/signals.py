"""A run's signals of a right answer, as text and as JSON."""

from functools import partial
from textwrap import fill
from typing import Any

import numpy as np
from tabulate import tabulate

from spectral.analysis.estimate import Estimate
from spectral.evidence.format import refresh_command
from spectral.findings.answers.features import NAMES
from spectral.findings.answers.signals import SHARES, Signal, Signals
from spectral.harness.rules import SMALLEST_EFFECT
from spectral.harness.wording import with_range
from spectral.text import listed

_wrapped = partial(fill, width=110, break_on_hyphens=False)
_OPENING = "{subject}: {right:,} of {problems:,} answers are right ({accuracy:.0%}). {tokens}"
_FEW = 30
"""With right or wrong answers to fewer prompts than this, only a large gain can be detected."""


def as_json(found: Signals) -> dict[str, Any]:
    """With null for a number that cannot be had."""
    labels, plain = found.problems.labels, found.cross_validated_gain
    return {
        "subject": found.problems.run.manifest.subject,
        "problems": len(labels),
        "prompts": int(found.problems.prompts.max()) + 1,
        "right": int(labels.sum()),
        "accuracy": float(labels.mean()),
        "no_answer": _unanswered(found),
        "tokens": _tokens(found),
        "prompt_alone": float((found.problems["answer_start"] == 0).mean()),
        "baseline": {"auc": found.baseline.value, "interval": found.baseline.ends},
        "cross_validated_gain": {"gain": plain.value, "interval": plain.ends},
        "rows": [_json_row(row) for row in found.rows],
        "missing": found.missing,
        "notes": _notes(found),
        "answer": _answer(found),
    }


def as_text(found: Signals) -> str:
    """The table, what it rests on, and the closing sentences."""
    facts = as_json(found)
    rows = [
        [NAMES[row.key], _shown(row.auc), _shown(row.gain.estimate)]
        + [f"{kept.value:.0%}" for kept in row.kept.values()]
        for row in found.rows
    ]
    kept = [f"right in\nsurest {share:.0%}" for share in SHARES]
    headers = ["\nsignal", "\nAUC (95% interval)", "AUC added to\nthe baseline", *kept]
    opening = _OPENING.format_map(facts)
    baseline = (
        f"The baseline ({_baseline(found)}) has an AUC of {_shown(found.baseline)}. "
        "Each of its parts is added to the rest of it. What a signal adds is estimated for unlimited "
        "problems, so it is never negative. On these problems, adding α changes the baseline's "
        f"cross-validated AUC by {with_range(found.cross_validated_gain, 3)}."
    )
    table = tabulate(rows, headers, disable_numparse=True)
    # A note may hold a command, which has to stay on one line.
    parts = [_wrapped(opening), table, _wrapped(baseline), *facts["notes"], _wrapped(facts["answer"])]
    return "\n\n".join(parts)


def _json_row(row: Signal) -> dict[str, Any]:
    added = row.gain.estimate
    return {
        "signal": row.key,
        "auc": row.auc.value,
        "interval": row.auc.ends,
        "gain": added.value if added.has_interval else None,
        "gain_interval": added.ends,
        "p": row.gain.p if added.has_interval else None,
        "kept": [
            {"share": share, "accuracy": kept.value, "interval": kept.ends}
            for share, kept in row.kept.items()
        ],
    }


def _shown(estimate: Estimate) -> str:
    if not estimate.has_interval:
        return "none"
    # Above 0 is what counts, so it must not be rounded away.
    low = f"{estimate.low:.1g}" if 0 < estimate.low < 0.005 else f"{estimate.low:.2f}"
    return f"{estimate.value:.2f} ({low} to {estimate.high:.2f})"


def _unanswered(found: Signals) -> int:
    return int((found.problems.run["correct"] >= 0).sum()) - len(found.problems.rows)


def _baseline(found: Signals) -> str:
    several = len(np.unique(found.problems["kind"])) > 1
    return f"length, repetition{', task type' if several else ''} and log-probability"


def _tokens(found: Signals) -> str:
    before = found.problems["answer_start"]
    at_once = int((before == 0).sum())
    if at_once == len(before):
        return "Every signal sees the prompt alone, since every response starts with its answer."
    if (before == found.problems["response_length"]).all():
        return "Every signal sees the prompt and the whole response, since no answer's place is known."
    median = np.median(before)
    seen = f"Every signal sees the prompt and the response before its answer (median tokens: {median:g})."
    return f"{seen} That is the prompt alone for the {at_once:,} that start with it." if at_once else seen


def _notes(found: Signals) -> list[str]:
    labels, notes = found.problems.labels, []
    if silent := _unanswered(found):
        notes.append(f"Responses left out because no answer was found in them: {silent:,}.")
    if (prompts := found.problems.prompts.max() + 1) < len(labels):
        notes.append(
            f"These are responses to {prompts:,} prompts, which the folds and the intervals allow for."
        )
    right, wrong = (len(set(found.problems.prompts[side])) for side in (labels, ~labels))
    if (fewest := min(right, wrong)) < _FEW:
        kind = "right" if fewest == right else "wrong"
        notes.append(f"With {kind} answers to just {fewest} prompts, only a large gain can be detected.")
    cut, told = found.problems["cut_off"], found.cut_off
    if abs(told.value - 0.5) >= SMALLEST_EFFECT and not told.low <= 0.5 <= told.high:
        notes.append(
            f"Being cut off predicts the label: the token limit ended {cut[~labels].sum():,} of "
            f"{(~labels).sum():,} wrong answers and {cut[labels].sum():,} of {labels.sum():,} right ones. "
            "A signal may be detecting that. Measure again with a higher --max-new-tokens."
        )
    if found.missing:
        command = refresh_command(found.problems.run.manifest, found.problems.run.path)
        names = listed(NAMES[key] for key in found.missing)
        notes.append(f"This run lacks {names}. For those, run: {command} --all")
    return notes


def _answer(found: Signals) -> str:
    best = max(found.rows, key=lambda row: row.auc.value)
    if best.auc.low > 0.5:
        accuracy, half = found.problems.labels.mean(), best.kept[0.5].value
        leader = (
            f"The highest AUC is that of {_named(best)}, {best.auc.value:.2f}: of the half of the answers "
            f"that it is surest of, {half:.0%} are right, against {accuracy:.0%} of all."
        )
    else:
        leader = "No signal alone is shown to predict a right answer here."
    added, baseline = found.rows[0].gain.estimate, _baseline(found)
    if not added.has_interval:
        return f"{leader} What α adds to {baseline} is unknown: {added.reason}."
    if added.low > 0:
        return f"{leader} α adds {_shown(added)} to the AUC of {baseline}."
    if added.high < SMALLEST_EFFECT:
        return f"{leader} α adds less than {SMALLEST_EFFECT} to the AUC of {baseline}."
    return f"{leader} α is not shown to add to {baseline}, though up to {added.high:.2f} is not ruled out."


def _named(row: Signal) -> str:
    return f"the {NAMES[row.key]}" if row.key in ("probe", "hidden_score") else NAMES[row.key]
