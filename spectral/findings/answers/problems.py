"""A graded run as a table: the problems that count, their labels and folds, and the baseline."""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from spectral.analysis.auc import UNIT, auc, auc_difference
from spectral.analysis.estimate import SEED, Estimate, HypothesisTest, design_effect
from spectral.analysis.folds import FOLDS, check_class_counts, stratified, tuned_out_of_fold
from spectral.analysis.gain import gain
from spectral.analysis.logistic import standardised, with_intercept
from spectral.evidence.format import Run
from spectral.evidence.transcripts import first_asked
from spectral.findings.answers.baselines import length_curves, type_columns
from spectral.findings.answers.features import ARRAYS, features

_features = lru_cache(64)(features)


@dataclass(frozen=True, eq=False)
class Problems:
    """Some of a run's graded tasks. `problems[name]` is that array's rows for them."""

    run: Run
    rows: np.ndarray
    """Of the run."""
    labels: np.ndarray
    prompts: np.ndarray
    """A number for each distinct prompt. Responses to one prompt share a fold."""
    folds: np.ndarray
    alpha: np.ndarray
    """(problems, layers)."""

    def __getitem__(self, name: str) -> np.ndarray:
        return self.run[name][self.rows]

    def features(self, signal: str) -> np.ndarray:
        """(problems, columns)."""
        return _features(signal, self.run)[self.rows]

    def only(self, some: np.ndarray) -> "Problems":
        """Those at these indices, in folds of their own."""
        return _problems(self.run, self.rows[some], self.alpha[some])

    @property
    def rarer(self) -> int:
        """How many answers there are of the rarer kind, right or wrong."""
        return int(min(self.labels.sum(), (~self.labels).sum()))

    @property
    def obstacle(self) -> Estimate | None:
        """Why nothing can be cross-validated, if so."""
        reason = check_class_counts(self.labels, FOLDS, self.prompts)
        if not reason and not np.isfinite(self.alpha).any():
            reason = "no span has an α"
        return Estimate(np.nan, n=len(self.labels), unit=UNIT, reason=reason) if reason else None

    @property
    def dispersion(self) -> float:
        """The design effect: how many problems are worth one with a prompt of its own."""
        return design_effect(self.labels - self.labels.mean(), self.prompts)

    def scores(self, features: np.ndarray) -> np.ndarray:
        """The out-of-fold logits of a logistic model on `features` (problems, columns)."""
        return tuned_out_of_fold(features, self.labels, self.folds, self.dispersion)

    def auc(self, scores: np.ndarray) -> Estimate:
        """The AUC of out-of-fold scores."""
        return auc(scores, self.labels, self.folds, fitted=True, dispersion=self.dispersion)


def problems_of(run: Run, kept: np.ndarray, alpha: np.ndarray) -> Problems:
    """The tasks in the mask `kept`, with their rows of `alpha`."""
    return _problems(run, np.flatnonzero(kept), alpha[kept].astype(float))


def _problems(run: Run, rows: np.ndarray, alpha: np.ndarray) -> Problems:
    labels = run["correct"][rows] == 1
    numbers: dict[int, int] = {}
    prompts = np.array([numbers.setdefault(at, len(numbers)) for at in first_asked(run)[rows].tolist()], int)
    folds = stratified(labels, np.random.default_rng(SEED), prompts)
    return Problems(run, rows, labels, prompts, folds, alpha)


@cache
def as_in_paper(run: Run) -> Problems:
    """Whole transcripts (the paper's §4.7). A response with no answer counts as not right."""
    return problems_of(run, run["correct"] >= 0, run["paper_alpha.whole"])


@cache
def before_answer(run: Run) -> Problems:
    """Only the tokens before the answer, and only responses that gave one."""
    # A right response with no answer found has a label of the user's, which the grader has no say in.
    labelled = (run["correct"][~run["parsed"]] == 1).any()
    return problems_of(run, (run["correct"] >= 0) & (run["parsed"] | labelled), run[ARRAYS["alpha"]])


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
    """Each (problems, columns). `length` holds all that decides where the span ends, or if it has an α."""
    flags = [np.isnan(problems.alpha).any(1), problems["parsed"]]
    return {
        "type": type_columns(problems["kind"]),
        "length": np.column_stack([problems.features("length"), *flags]),
        "repetition": problems.features("repetition"),
        "logprob": problems.features("logprob"),
    }


def curves(problems: Problems) -> np.ndarray:
    """What else length does, and earns a signal nothing: bends, slopes by task type, and the token limit."""
    bends = length_curves(problems["prompt_length"], problems["answer_start"], problems["kind"])
    return np.column_stack([bends, problems["cut_off"]])


def baseline_columns(problems: Problems) -> np.ndarray:
    """All the `baselines`, side by side."""
    return np.hstack(list(baselines(problems).values()))


def baseline_design(problems: Problems) -> np.ndarray:
    """For least squares: an intercept, then the `baselines` and `curves`, standardised."""
    return with_intercept(standardised(np.hstack([baseline_columns(problems), curves(problems)])))


def cross_validated_gain(problems: Problems, signal: np.ndarray) -> Estimate:
    """The plain counterpart of `over_baseline`: nested cross-validated AUC with `signal`, less without."""
    known = baseline_columns(problems)
    both, alone = problems.scores(np.hstack([known, signal])), problems.scores(known)
    return auc_difference(both, alone, problems.labels, problems.folds, problems.dispersion)


def over_baseline(problems: Problems, signal: np.ndarray, *, cross_fitted: bool = False) -> HypothesisTest:
    """The AUC that `signal` (problems, columns) adds to task type, length, repetition and log-probability."""
    if problems.obstacle:
        return HypothesisTest(problems.obstacle)
    known = baseline_columns(problems)
    return gain(signal, known, curves(problems), problems.labels, problems.prompts, cross_fitted=cross_fitted)
