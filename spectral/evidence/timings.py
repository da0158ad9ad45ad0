"""Recorded benchmark results, read from pytest-benchmark's JSON. Claims and reports never time anything."""

import json
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel, ValidationError

from spectral.errors import SpectralError
from spectral.evidence.index import FIXTURES

OURS = "spectral"
RECIPE = "the paper's recipe"
MONITOR = "monitor"
PLAIN = "no monitor"
WHOLE = "one SVD a layer"
PAPERS_TOKENS = 200
"""The inference that §5.4's overhead is for."""


class Machine(BaseModel, frozen=True):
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


class Race(BaseModel, frozen=True):
    """One piece of work, done in turn by us and by each baseline."""

    machine: Machine
    work: str
    seconds: dict[str, list[float]]
    share: dict[str, float] = {}
    """For a contestant that did only part of the work, how much."""
    peak_mib: dict[str, int] = {}
    alternating: bool = False
    """Whether this is a monitored and a plain decode loop, taking turns at every step."""
    limit: str = ""
    """For a limit of the machine, its unit; `amount` is then how much of that was done."""
    amount: float = 0.0


class MonitorRace(Race, frozen=True):
    model: str
    batch: int
    tokens: int
    layers: int
    window: int
    live: bool
    """Whether α was read after every token, rather than at the end."""
    inside: dict[str, list[float]]
    """The seconds that each contestant spent on α."""

    def shares(self, name: str) -> list[float]:
        """Of the unmonitored generation's time, round by round."""
        plain = self.seconds[PLAIN]
        if name == WHOLE:
            return [
                t / (p * PAPERS_TOKENS / self.tokens) for t, p in zip(self.seconds[WHOLE], plain, strict=True)
            ]
        return [t / p for t, p in zip(self.inside[name], plain, strict=True)]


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
                f"{path} is not the output of `pytest benchmarks --benchmark-json`."
            ) from None
    return races
