"""A graded run as a table: labels, α by layer phase, and the baselines."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from spectral.analysis.auc import UNIT
from spectral.analysis.estimate import Estimate
from spectral.analysis.folds import shortage, stratified
from spectral.analysis.permutation import SEED
from spectral.evidence.format import Run
from spectral.findings.answers.baselines import confidence, log_lengths, type_columns

PHASES = ("early", "mid", "late", "response")


@dataclass(frozen=True, eq=False)
class Problems:
    run: Run
    rows: np.ndarray
    """Of the run."""
    labels: np.ndarray
    folds: np.ndarray
    alpha: np.ndarray
    """(problems, columns): every layer on one span, then the last quarter of them on the response's span."""
    phases: dict[str, np.ndarray]
    """The columns of each."""
    layers: int

    def __getitem__(self, name: str) -> np.ndarray:
        return self.run[name][self.rows]

    @property
    def obstacle(self) -> Estimate | None:
        """Why nothing can be cross-validated, if so."""
        reason = shortage(self.labels) or ("" if np.isfinite(self.alpha).any() else "no span has an α")
        return Estimate(np.nan, n=len(self.labels), unit=UNIT, reason=reason) if reason else None


def _table(run: Run, kept: np.ndarray, span: str, response_span: str) -> Problems:
    rows = np.flatnonzero(kept)
    labels = run["correct"][rows] == 1
    alpha = run[f"alpha.{span}"][rows].astype(float)
    layers = alpha.shape[1]
    quarters = [part for part in np.array_split(np.arange(layers), 4) if len(part)]
    phases = dict(zip(PHASES[:3], quarters, strict=False))
    phases["response"] = layers + np.arange(len(quarters[-1]))
    alpha = np.hstack([alpha, run[f"alpha.{response_span}"][rows][:, quarters[-1]]])
    return Problems(run, rows, labels, stratified(labels, np.random.default_rng(SEED)), alpha, phases, layers)


@cache
def as_in_paper(run: Run) -> Problems:
    """Whole transcripts (G §4.7). A response with no answer counts as not right."""
    return _table(run, run["correct"] >= 0, "whole", "response")


def _answered(run: Run) -> np.ndarray:
    # A right response with no answer found has a label of the user's, which the grader has no say in.
    labelled = (run["correct"][~run["parsed"]] == 1).any()
    return (run["correct"] >= 0) & (run["parsed"] | labelled)


@cache
def before_answer(run: Run) -> Problems:
    """Only the tokens before the answer, and only responses that gave one."""
    return _table(run, _answered(run), "whole_before_answer", "response_before_answer")


@cache
def opening(run: Run, tokens: int) -> Problems:
    """The prompt alone, or the first `tokens` of the responses that have not answered by then."""
    span = f"response_{tokens}" if tokens else "prompt"
    return _table(run, _answered(run) & (run["answer_start"] >= tokens), span, span)


def outcomes(run: Run) -> dict[str, float]:
    """Graded responses, each counted once. A base model is often cut off long after it has answered."""
    missed = run["correct"] == 0
    return {
        "right": int((run["correct"] == 1).sum()),
        "wrong": int((missed & ~run["cut_off"] & run["parsed"]).sum()),
        "wrong, and cut off": int((missed & run["cut_off"] & run["parsed"]).sum()),
        "no answer found": int((missed & ~run["parsed"]).sum()),
    }


def baselines(problems: Problems) -> dict[str, np.ndarray]:
    """Each (problems, columns). `lengths` holds all that decides where α's spans end, or if they exist."""
    prompt, before = problems["prompt_length"], problems["answer_start"]
    flags = [before == 0, np.isnan(problems.alpha).any(1), problems["parsed"], problems["cut_off"]]
    return {
        "task type": type_columns(problems["kind"]),
        "lengths": np.column_stack([log_lengths(prompt, before, prompt + before), *flags]),
        "log-probability": confidence(problems["logprobs"], before),
    }


def hindsight(problems: Problems) -> np.ndarray:
    """The length and confidence of the whole response, its answer included."""
    length = problems["response_length"]
    return np.hstack([log_lengths(length), confidence(problems["logprobs"], length)])


def interactions(problems: Problems) -> np.ndarray:
    """Curves in the two lengths, and their slopes within each task type: what an additive baseline lacks."""
    lengths = log_lengths(problems["prompt_length"], problems["answer_start"])
    lengths -= lengths.mean(0)
    factors = np.hstack([type_columns(problems["kind"]), lengths])
    return (factors[:, :, None] * lengths[:, None, :]).reshape(len(lengths), -1)
