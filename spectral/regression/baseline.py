"""A baseline is a model's signature, kept as a JSON file beside a user's test."""

import json
import math
from pathlib import Path
from typing import Self

from pydantic import BaseModel, FiniteFloat, field_validator, model_validator

from spectral.errors import SpectralError
from spectral.files import write_text
from spectral.stored import StoredFormat

_FORMAT = StoredFormat("baseline", 2, "Restore it, or write it again.")
_DECIMALS = 7


class Signature(BaseModel, frozen=True):
    """What a model does with some fixed texts."""

    version: int = _FORMAT.version
    precision: str
    estimator: str
    prompts: str
    tokens: str
    """Digests, like the two above: a baseline is committed, and prompts may be private."""
    logprob: list[FiniteFloat] | None = None
    """Each text's mean log-probability, which sees all that follows the last block. Not in version 1."""
    alpha: list[list[float | None]]
    """(texts, layers); None where the states have too low a rank for an α."""

    @field_validator("alpha")
    @classmethod
    def _rounded(cls, rows: list[list[float | None]]) -> list[list[float | None]]:
        if len({len(row) for row in rows}) != 1:
            raise ValueError("every text needs an α for each layer")
        return [[None if x is None or math.isnan(x) else round(x, _DECIMALS) for x in row] for row in rows]

    @field_validator("logprob")
    @classmethod
    def _rounded_output(cls, values: list[float] | None) -> list[float] | None:
        return values and [round(value, _DECIMALS) for value in values]

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.version > 1 and len(self.logprob or ()) != len(self.alpha):
            raise ValueError("every text needs a log-probability")
        return self


def write_baseline(path: Path, signature: Signature) -> None:
    """With a line for each text."""
    head = signature.model_dump(exclude={"alpha"})
    fields = "".join(f' "{key}": {json.dumps(value)},\n' for key, value in head.items())
    rows = ",\n".join(f"  {json.dumps(row)}" for row in signature.alpha)
    write_text(path, f'{{\n{fields} "alpha": [\n{rows}\n ]\n}}\n')


def read_baseline(path: Path) -> Signature:
    """The baseline in a file of any version up to today's."""
    if not path.exists():
        raise SpectralError("There is no baseline yet.")
    return _FORMAT.read(path, Signature.model_validate)
