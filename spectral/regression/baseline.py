"""A baseline is a model's signature, kept as a JSON file beside a user's test. How does today's differ?"""

import json
import math
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel, FiniteFloat, field_validator, model_validator

from spectral.errors import SpectralError
from spectral.files import write_text
from spectral.regression.layers import MARGIN, OUTPUT_SCALE, ranges, round_off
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


def require_same(
    stored: Signature, today: Signature, tolerance: float | None = None, output_tolerance: float | None = None
) -> None:
    """Raises an error that says what moved, or why the two cannot be compared."""
    _require_comparable(stored, today)
    if tolerance is None:
        tolerance = round_off(stored.precision, today.precision)
    if output_tolerance is None:
        output_tolerance = OUTPUT_SCALE * tolerance
    lines = _moved_layers(stored, today, tolerance) + _moved_output(stored, today, output_tolerance)
    if lines and stored.precision != today.precision:
        lines.append(f"The baseline is in {stored.precision}, and this model in {today.precision}.")
    if lines:
        raise SpectralError("\n".join(lines))


def _moved_layers(stored: Signature, today: Signature, tolerance: float) -> list[str]:
    before, after = np.array(stored.alpha, float), np.array(today.alpha, float)
    change = np.nan_to_num(after - before)
    size = abs(change).mean(0)
    collapsed = (np.isnan(before) != np.isnan(after)).sum(0)
    moved = np.flatnonzero((size > tolerance) | (collapsed > 0)).tolist()
    if not moved:
        return []
    # A small change can grow for some layers before it passes the tolerance.
    first = moved[0]
    while first and size[first - 1] > tolerance / MARGIN:
        first -= 1
    lines = [
        f"{len(moved)} of {len(size)} layers moved: {ranges(moved)}. The first affected is layer {first}.",
        f"A layer moves when its mean |Δα| over the {len(change)} texts exceeds {tolerance:g}.",
        "layer  mean |Δα|    mean Δα  largest |Δα|",
    ]
    for layer in [*range(first, moved[0]), *moved]:
        note = f"  ({collapsed[layer]} texts have an α on one side only)" if collapsed[layer] else ""
        column = change[:, layer]
        lines.append(f"{layer:5}  {size[layer]:9.6f}  {column.mean():+9.6f}  {abs(column).max():12.6f}{note}")
    return lines


def _moved_output(stored: Signature, today: Signature, tolerance: float) -> list[str]:
    if stored.logprob is None:
        return []
    before, after = np.array(stored.logprob), np.array(today.logprob)
    size = abs(after - before).mean()
    if size <= tolerance:
        return []
    return [
        f"The output moved: a text's mean log-probability changed by {size:.6f} nats a token on average, "
        f"and {tolerance:g} is allowed. Its mean went from {before.mean():.4f} to {after.mean():.4f}."
    ]


def _require_comparable(stored: Signature, today: Signature) -> None:
    texts, layers = zip(*((len(side.alpha), len(side.alpha[0])) for side in (stored, today)), strict=True)
    causes = []
    if stored.prompts != today.prompts or texts[0] != texts[1]:
        causes.append(f"on other prompts ({texts[0]} then, {texts[1]} now)")
    elif stored.tokens != today.tokens:
        causes.append("with another tokenizer: the same prompts now give other tokens")
    if layers[0] != layers[1]:
        causes.append(f"on a model of {layers[0]} layers, and this one has {layers[1]}")
    if stored.estimator != today.estimator:
        causes.append("with another estimator of α")
    if causes:
        raise SpectralError(f"The baseline cannot be compared. It was made {'; and '.join(causes)}.")
