"""A calibrated probability that an answer is right: from any signal, or from the monitor's α (§5.5)."""

import json
import math
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError, model_validator
from scipy.special import expit

from spectral.analysis.folds import check_class_counts
from spectral.digest import digest
from spectral.errors import SpectralError
from spectral.evidence.format import Run, one_run
from spectral.evidence.spans import CHECKPOINTS, checkpoint_features
from spectral.evidence.staleness import require_current, stale_message
from spectral.evidence.transcripts import grades
from spectral.files import write_text
from spectral.findings.answers.baselines import confidence, log_lengths, type_columns
from spectral.findings.answers.problems import problems_of
from spectral.live.calibration import FEWEST_OF_EACH, HeldOut, Logistic, Strict, evaluate, fit_calibrated
from spectral.live.signal_model import SignalModel, fit_signal, too_few
from spectral.models.registry import PromptFormat
from spectral.models.settings import Precision
from spectral.stored import Content, StoredFormat, require_checksum
from spectral.tasks.task import Task, Turn

_FILE = StoredFormat("predictor", 2, "Fit it again with `spectral predictor RUN --out FILE`.")


class Stage(Logistic, HeldOut):
    """The model of window α at one checkpoint."""

    tokens: int
    unanswered: float = Field(ge=0, le=1)
    """The share of the responses that get there whose answer was still to come."""

    def chance(self, features: np.ndarray) -> float:
        """The model's output for one sequence's features (layers,), whether or not it is informative."""
        return float(expit(self.logits(features)))


def fit_stage(run: Run, tokens: int) -> Stage | None:
    """From the graded responses that reach `tokens`; None if too few of them are right, or wrong."""
    every = run["checkpoints"][:, CHECKPOINTS.index(tokens)]
    kept = (grades(run) >= 0) & np.isfinite(every).any(1)
    problems = problems_of(run, kept, every)
    if check_class_counts(problems.labels, FEWEST_OF_EACH, problems.prompts):
        return None
    known = {
        "task type": type_columns(run["kind"][kept]),
        "prompt length": log_lengths(run["prompt_length"][kept]),
    }
    if tokens:
        known["log-probability"] = confidence(run["logprobs"][kept], tokens)
    known["together"] = np.hstack(list(known.values()))
    return Stage(
        **fit_calibrated(problems, problems.alpha),
        **evaluate(problems, problems.scores(problems.alpha), known),
        tokens=tokens,
        unanswered=(run["answer_start"][kept] >= tokens).mean(),
    )


def _fit_stages(run: Run) -> tuple[Stage, ...]:
    if stale := stale_message(run.manifest, run.path):
        warnings.warn(f"The predictor is fitted on the run as it was stored. {stale}", stacklevel=3)
    if stages := tuple(stage for tokens in CHECKPOINTS if (stage := fit_stage(run, tokens))):
        return stages
    graded = problems_of(run, grades(run) >= 0, run["checkpoints"][:, 0])
    cause = check_class_counts(graded.labels, FEWEST_OF_EACH, graded.prompts)
    raise too_few(cause or "too few transcripts as long as a window")


class Predictor(Strict):
    """Predict the probability that an answer is right, for the weights and precision that it was fitted on.

    Fitted on a `signal`, it scores finished responses. Otherwise it holds `stages`, one for each checkpoint,
    a count of response tokens, by which a `Monitor` predicts from window α during generation.

    Example:
        >>> predictor = spectral.Predictor.fit("runs", "best")
        >>> predictor.score(model, tokenizer, prompts, responses)  # (responses,)
    """

    model: str
    fingerprint: str
    precision: Precision
    format: PromptFormat
    """How its prompts were written. A monitor cannot see this, so there matching it is up to the caller."""
    window: int
    layers: int
    stages: tuple[Stage, ...] = ()
    signal: SignalModel | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.stages) == bool(self.signal):
            raise ValueError("it needs either stages or a signal")
        if any(stage.tokens not in CHECKPOINTS or len(stage.weights) != self.layers for stage in self.stages):
            raise ValueError("a stage does not match the checkpoints and layers")
        return self

    @classmethod
    def fit(
        cls, run: Run | str | os.PathLike[str], signal: str | None = None, *, with_baseline: bool = False
    ) -> Self:
        """Fit a predictor, and cross-validate it.

        Args:
            run: A graded run, its folder, or a model's folder of runs, whose `problems` run is taken.
            signal: For `score`: one that `spectral signals` lists, such as "probe", or "best".
            with_baseline: Whether length, repetition and log-probability join that signal's features.
        """
        if not isinstance(run, Run):
            run = one_run(Path(run), prefer="problems")
        protocol = run.protocol
        if "correct" not in run or not (grades(run) >= 0).any():
            raise SpectralError("Cannot fit a predictor: no task is graded. Measure tasks with answers.")
        if signal is not None:
            require_current(run)  # Today's grader will cut the new responses.
        elif with_baseline:
            raise SpectralError("The baseline is added to a signal, so name one too.")
        return cls(
            model=protocol.model,
            fingerprint=str(run["fingerprint"][0]),
            precision=protocol.precision,
            format=protocol.format,
            window=protocol.window,
            layers=run["checkpoints"].shape[-1],
            stages=_fit_stages(run) if signal is None else (),
            signal=None if signal is None else fit_signal(run, signal, with_baseline=with_baseline),
        )

    def score(
        self,
        model: Any,
        tokenizer: Any,
        prompts: Iterable[str],
        responses: Iterable[str],
        *,
        turns: Sequence[Mapping[str, str]] = (),
        batch_size: int | None = None,
        progress: bool = True,
    ) -> np.ndarray:
        """Score finished responses, from any engine and any sampling, by teacher forcing.

        Args:
            model: The model that the predictor was fitted on. It runs as it is, in evaluation mode.
            tokenizer: Its tokenizer.
            prompts: The questions, as in the task file and with no template: one for each response.
            responses: Their text, without the prompt.
            turns: The chat messages that came before each question in the run, such as a system prompt.
            batch_size: The most responses in a padded batch.
            progress: Whether to show progress on standard error.

        Returns:
            (responses,), the probability that each one's answer is right.
        """
        from spectral.recording.profile import checked_texts

        prompts, responses = checked_texts(prompts, "prompts"), checked_texts(responses, "responses")
        if len(prompts) != len(responses):
            raise SpectralError(
                f"Each of the {len(responses):,} responses needs its prompt, and there are {len(prompts):,}."
            )
        try:
            before = TypeAdapter(tuple[Turn, ...]).validate_python(turns)
        except ValidationError:
            raise SpectralError(
                'The turns must be a list such as [{"role": "system", "content": "..."}].'
            ) from None
        tasks = [
            Task("", prompt, response=response, turns=before, origin=f"Pair {at}")
            for at, (prompt, response) in enumerate(zip(prompts, responses, strict=True))
        ]
        return self.score_tasks(model, tokenizer, tasks, batch_size=batch_size, shown=progress)

    def score_tasks(self, model: Any, tokenizer: Any, tasks: Sequence[Task], **running: Any) -> np.ndarray:
        """As `score`, for tasks that hold their responses."""
        from spectral.inference.architectures import causal_lm, precision_name
        from spectral.live.scoring import score_tasks
        from spectral.models.loading import fingerprint

        fitted, network = self.require_signal(), causal_lm(model)
        self._require_weights(fingerprint(network), precision_name(network.dtype))
        return score_tasks(fitted, self.format, model, tokenizer, tasks, **running)

    def require_signal(self) -> SignalModel:
        """Its signal. Raises if it has none."""
        if self.signal is None:
            raise SpectralError(
                "This predictor is for a monitor. To score responses, fit one with a signal: "
                "spectral predictor RUN --signal best --out FILE"
            )
        return self.signal

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it to `path` as JSON."""
        content = self.model_dump(mode="json")
        stored = {"version": _FILE.version, "predictor": content, "checksum": digest(content)}
        write_text(Path(path), json.dumps(stored, indent=1) + "\n")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Load the predictor that `save` wrote, in this release or an earlier one."""
        return _FILE.read(Path(path), cls._parsed)

    @classmethod
    def _parsed(cls, stored: Content) -> Self:
        require_checksum(stored["predictor"], stored["checksum"])
        return cls.model_validate(stored["predictor"])

    def check(self, fingerprint: str, precision: str, window: int, layers: Sequence[int]) -> None:
        """Raises unless a monitor of these `layers` gives what it was fitted on."""
        self._require_stages()
        self._require_weights(fingerprint, precision)
        if window != self.window:
            raise self._mismatch(f"with a window of {self.window}, not {window}")
        if list(layers) != list(range(self.layers)):
            raise self._mismatch(f"with all {self.layers} layers monitored, in order")

    def _require_stages(self) -> None:
        if not self.stages:
            raise SpectralError(
                "This predictor scores finished responses. For a monitor, fit one with no signal."
            )

    def _require_weights(self, fingerprint: str, precision: str) -> None:
        # Precision comes first, since another precision changes the fingerprint too.
        if precision != self.precision:
            raise self._mismatch(f"in {self.precision}, and this model runs in {precision}")
        if fingerprint != self.fingerprint:
            raise self._mismatch("and this model has other weights")

    def _mismatch(self, fault: str) -> SpectralError:
        return SpectralError(
            f"The predictor was fitted on {self.model} {fault}. Match that, or fit one on a run of your own."
        )

    @property
    def informative(self) -> bool:
        """Whether it beats the base rate: by its signal, or at any checkpoint."""
        return any(part.informative for part in (*self.stages, self.signal) if part)

    def chance(self, track: np.ndarray, prompt_length: int) -> float:
        """Predict at the last checkpoint that one sequence has reached.

        Args:
            track: (layers, positions), its window α with no padding, as in a row of `Monitor.alpha`.
            prompt_length: How many of those positions are prompt.

        Returns:
            The probability; NaN before any checkpoint, and at one that does not beat the base rate.
        """
        stage, features = self._reached(track, prompt_length)
        return stage.chance(features) if stage and stage.informative else math.nan

    def declines(self, track: np.ndarray, prompt_length: int) -> str:
        """Say why `chance` is NaN for these arguments, as a clause; empty where it is a number."""
        stage, _ = self._reached(track, prompt_length)
        if stage is None:
            return "no checkpoint has been reached"
        if stage.informative:
            return ""
        place = f"after {stage.tokens} tokens" if stage.tokens else "from the prompt"
        return f"{place} the predictor does no better than the base rate, {stage.accuracy:.0%} right"

    def _reached(self, track: np.ndarray, prompt_length: int) -> tuple[Stage | None, np.ndarray]:
        self._require_stages()
        track = np.asarray(track, dtype=float)
        if track.ndim != 2 or len(track) != self.layers:
            raise SpectralError(f"The predictor needs a ({self.layers}, positions) track, not {track.shape}.")
        features = dict(zip(CHECKPOINTS, checkpoint_features(track, prompt_length), strict=True))
        for stage in reversed(self.stages):
            if np.isfinite(features[stage.tokens]).any():
                return stage, features[stage.tokens]
        return None, np.empty(0)
