"""Recorded benchmark results, read from pytest-benchmark's JSON. Claims and reports never time anything."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError, model_validator

from spectral.errors import SpectralError
from spectral.evidence.index import FIXTURES

OURS = "spectral"
MONITOR = "monitor"
PLAIN = "no monitor"
CONTROL = "no monitor, again"
LIVE = "spectral, read after every token"
ALTERNATIVE = "output_hidden_states and svdvals"
WHOLE = "one SVD a layer"
PAPERS_TOKENS = 200
"""The inference that §5.4's overhead is for."""


class Machine(BaseModel, frozen=True):
    """What a benchmark ran on."""

    processor: str
    cores: int
    gpu: str | None
    torch: str
    transformers: str
    numpy: str
    blas: tuple[str, ...]

    def __str__(self) -> str:
        hardware = self.gpu or f"{self.cores} cores of {self.processor}"
        numpy = f"NumPy {self.numpy} on {' and '.join(self.blas)}"
        return f"{hardware}; torch {self.torch}, transformers {self.transformers}, {numpy}"


class Race(BaseModel, frozen=True, extra="forbid"):
    """One piece of work, done in turn by us and by each baseline.

    A fact that is not known here is refused, since it may change what the times mean.
    """

    machine: Machine
    work: str
    seconds: dict[str, list[float]]
    peak_mib: dict[str, int] = {}
    limit: str = ""
    """For a limit of the machine, its unit; `amount` is then how much of that was done."""
    amount: float = 0.0


class MonitorRace(Race, frozen=True):
    """Decode loops that took turns at every step. Their seconds are end to end: all of each loop's time."""

    model: str
    batch: int
    tokens: int

    @model_validator(mode="after")
    def _controlled(self) -> Self:
        if not {PLAIN, CONTROL, OURS} <= set(self.seconds) or len(set(map(len, self.seconds.values()))) > 1:
            raise ValueError("each round needs two plain loops and a monitored one")
        return self

    def added(self, name: str) -> list[float]:
        """What a method adds, as a share of the plain loop's time, round by round."""
        rounds = zip(self.seconds[name], self.seconds[PLAIN], strict=True)
        if name == WHOLE:  # It runs after a generation, so it is timed alone.
            return [taken / (plain * PAPERS_TOKENS / self.tokens) for taken, plain in rounds]
        return [taken / plain - 1 for taken, plain in rounds]


def read_races(paths: Iterable[Path] = ()) -> list[Race]:
    """Those in these files, or by default the shipped ones."""
    races: list[Race] = []
    for path in list(paths) or sorted((FIXTURES / "benchmarks").glob("*.json")):
        try:
            content = json.loads(path.read_bytes())
            for facts in (case["extra_info"] for case in content["benchmarks"]):
                kind = MonitorRace if facts["work"] == MONITOR else Race
                races.append(kind(machine=content["machine_info"], **facts))
        except OSError as error:
            raise SpectralError(f"Cannot read {path}: {error.strerror}.") from None
        except (json.JSONDecodeError, UnicodeError, ValidationError, KeyError, TypeError):
            raise SpectralError(
                f"{path} is not the output of this release's `pytest benchmarks --benchmark-json`."
            ) from None
    return races
