"""A calibrated chance that an answer will be right, from what the live monitor sees (G §5.5)."""

import json
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field, ValidationError, model_validator

from spectral.analysis.folds import shortage
from spectral.digest import digest
from spectral.errors import SpectralError, too_new
from spectral.evidence.checkpoints import CHECKPOINTS, checkpoint_features
from spectral.evidence.format import Run, open_run, read_manifest, run_folders
from spectral.files import write_text
from spectral.live.calibration import FEWEST_OF_EACH, Stage, Strict, fit_stage
from spectral.models.registry import PromptFormat

VERSION = 1
_LARGEST_FILE = 2**22
_REFIT = "Fit it again with `spectral predictor RUN --out FILE`."


class Predictor(Strict):
    """One logistic model for each checkpoint, valid only for the model and settings that it was fitted on."""

    model: str
    fingerprint: str
    precision: str
    format: PromptFormat
    """How its prompts were written. A monitor cannot see this, so matching it is up to the caller."""
    window: int
    layers: int
    stages: tuple[Stage, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for stage in self.stages:
            if stage.tokens not in CHECKPOINTS or {len(stage.centre), len(stage.weights)} != {self.layers}:
                raise ValueError("a stage does not match the checkpoints and layers")
        return self

    @classmethod
    def fit(cls, run: Run | str | os.PathLike[str]) -> Self:
        """From a graded run, its folder, or a model's folder of runs (whose `problems` run is taken)."""
        if not isinstance(run, Run):
            run = _open(Path(run))
        if "checkpoints" not in run:
            raise SpectralError("A predictor is fitted on a model's run, such as `spectral measure` writes.")
        stages = tuple(stage for tokens in CHECKPOINTS if (stage := fit_stage(run, tokens)))
        if not stages:
            labels = run["correct"][run["correct"] >= 0] == 1
            cause = shortage(labels, FEWEST_OF_EACH) or "too few transcripts as long as a window"
            raise SpectralError(
                f"Cannot fit a predictor: the run has {cause}. "
                "Measure more tasks with answers, such that the model gets some right and some wrong."
            )
        protocol = run.manifest.protocol
        return cls(
            model=str(protocol["model"]),
            fingerprint=str(run["fingerprint"][0]),
            precision=protocol["precision"],
            format=protocol["format"],
            window=protocol["window"],
            layers=run["checkpoints"].shape[-1],
            stages=stages,
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        content = self.model_dump(mode="json")
        stored = {"version": VERSION, "predictor": content, "checksum": digest(content)}
        write_text(Path(path), json.dumps(stored, indent=1) + "\n")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        try:
            with Path(path).open("rb") as file:
                stored = json.loads(file.read(_LARGEST_FILE))
            version = int(stored["version"])
            if version <= VERSION and stored["checksum"] == digest(stored["predictor"]):
                return cls.model_validate(stored["predictor"])
        except OSError as error:
            raise SpectralError(f"Cannot read the predictor {path}: {error.strerror}.") from None
        except ValidationError:
            raise SpectralError(
                f"The predictor {path} is damaged: a field is missing or bad. {_REFIT}"
            ) from None
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            raise SpectralError(f"{path} is truncated or is not a predictor. {_REFIT}") from None
        if version > VERSION:
            raise SpectralError(too_new(f"The predictor {path}", version, VERSION))
        raise SpectralError(f"The predictor {path} is damaged: it was altered after it was written. {_REFIT}")

    def check(self, fingerprint: str, precision: str, window: int, layers: int | Sequence[int]) -> None:
        """Raises unless these are what it was fitted on. `layers` are those watched, or how many."""
        watched = list(range(layers) if isinstance(layers, int) else layers)
        # Precision comes first, since another precision changes the fingerprint too.
        if precision != self.precision:
            fault = f"in {self.precision}, and this model runs in {precision}"
        elif fingerprint != self.fingerprint:
            fault = "and this model has other weights"
        elif window != self.window:
            fault = f"with a window of {self.window}, not {window}"
        elif watched != list(range(self.layers)):
            fault = f"with all {self.layers} layers watched, in order"
        else:
            return
        raise SpectralError(
            f"The predictor was fitted on {self.model} {fault}. Match that, or fit one on a run of your own."
        )

    def chance(self, track: np.ndarray, prompt_length: int) -> float:
        """At the last checkpoint that one unpadded (layers, positions) track has reached; NaN before any."""
        track = np.asarray(track, dtype=float)
        if track.ndim != 2 or len(track) != self.layers:
            raise SpectralError(f"The predictor needs a ({self.layers}, positions) track, not {track.shape}.")
        features = dict(zip(CHECKPOINTS, checkpoint_features(track, prompt_length), strict=True))
        reached = [stage for stage in self.stages if np.isfinite(features[stage.tokens]).any()]
        return reached[-1].chance(features[reached[-1].tokens]) if reached else math.nan


def _open(folder: Path) -> Run:
    folders = run_folders(folder)
    chosen = [path for path in folders if len(folders) == 1 or read_manifest(path).suite == "problems"]
    if len(chosen) != 1:
        raise SpectralError(
            f"{folder} holds {len(folders)} runs, {len(chosen)} of them of the `problems` suite. "
            f"Name one, such as {(chosen or folders)[0]}."
        )
    return open_run(chosen[0])
