"""How a model is to be measured. The command line and the pytest options both fill this in."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from spectral.errors import SpectralError
from spectral.models.registry import PromptFormat
from spectral.tasks.suites import SUITE_NAMES, builtin_suite
from spectral.tasks.task import Suite

Precision = Literal["float32", "float16", "bfloat16"]
_QUICK = {
    "phase": (63, 96),
    "texts": (38, 200),
    "dynamics": (14, 160),
    "problems": (100, 96),
    "ood": (40, 96),
}
"""Tasks and new tokens under the quick protocol."""


@dataclass(frozen=True)
class Settings:
    device: str | None = None
    device_map: str | None = None
    precision: Precision | None = None
    format: PromptFormat | None = None
    batch_size: int | None = None
    quick: bool = False
    limit: int | None = None
    max_new_tokens: int | None = None
    tasks: Path | None = None
    columns: tuple[str, ...] = ()
    trust_remote_code: bool = False

    def __post_init__(self) -> None:
        for name in ("batch_size", "limit", "max_new_tokens"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise SpectralError(f"The {name.replace('_', ' ')} must be at least 1, not {value}.")
        if self.columns and not self.tasks:
            raise SpectralError("Columns were named, but no task file.")

    @property
    def suite_names(self) -> tuple[str, ...]:
        """A task file takes the place of the correctness problems."""
        return ("problems",) if self.tasks else SUITE_NAMES

    @cached_property
    def own_suite(self) -> Suite | None:
        if self.tasks is None:
            return None
        from spectral.tasks.files import parse_columns, read_tasks

        return Suite("problems", read_tasks(self.tasks, parse_columns(self.columns)))

    def suite(self, name: str) -> Suite:
        if self.tasks and name not in self.suite_names:
            raise SpectralError(f"A task file is measured as the problems suite, not as {name}.")
        suite = self.own_suite or builtin_suite(name)
        count, tokens = _QUICK[name] if self.quick else (len(suite.tasks), suite.max_new_tokens)
        return replace(suite.limited(self.limit or count), max_new_tokens=self.max_new_tokens or tokens)
