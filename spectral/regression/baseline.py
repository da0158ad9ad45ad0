"""A profile as a JSON file beside a user's test, and how today's differs from it."""

import json
import math
from pathlib import Path

import numpy as np
from pydantic import BaseModel, field_validator

from spectral.errors import SpectralError, too_new
from spectral.files import write_text
from spectral.regression.layers import MARGIN, ranges, round_off

VERSION = 1
_DECIMALS = 7


class Profile(BaseModel, frozen=True):
    version: int = VERSION
    precision: str
    estimator: str
    prompts: str
    tokens: str
    """Digests, like the two above: a baseline is committed, and prompts may be private."""
    alpha: list[list[float | None]]
    """(texts, layers); None where the states have too low a rank for an α."""

    @field_validator("alpha")
    @classmethod
    def _rounded(cls, rows: list[list[float | None]]) -> list[list[float | None]]:
        if len({len(row) for row in rows}) != 1:
            raise ValueError("every text needs an α for each layer")
        return [[None if x is None or math.isnan(x) else round(x, _DECIMALS) for x in row] for row in rows]


def write_profile(path: Path, profile: Profile) -> None:
    """With a line for each text."""
    head = profile.model_dump(exclude={"alpha"})
    fields = "".join(f' "{key}": {json.dumps(value)},\n' for key, value in head.items())
    rows = ",\n".join(f"  {json.dumps(row)}" for row in profile.alpha)
    write_text(path, f'{{\n{fields} "alpha": [\n{rows}\n ]\n}}\n')


def read_profile(path: Path) -> Profile:
    try:
        content = json.loads(path.read_bytes())
        if (version := content["version"]) <= VERSION:
            return Profile.model_validate(content)
    except FileNotFoundError:
        raise SpectralError("There is no baseline yet.") from None
    except OSError as error:
        raise SpectralError(f"The baseline cannot be read: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError):
        raise SpectralError("The baseline is damaged: it is truncated, or is not a profile.") from None
    raise SpectralError(too_new("The baseline", version, VERSION))


def require_same(stored: Profile, today: Profile, tolerance: float | None = None) -> None:
    """Raises an error that says what moved, or why the two cannot be compared."""
    before, after = np.array(stored.alpha, float), np.array(today.alpha, float)
    _require_comparable(stored, today, before.shape, after.shape)
    tolerance = round_off(stored.precision, today.precision) if tolerance is None else tolerance
    change = np.nan_to_num(after - before)
    size = abs(change).mean(0)
    collapsed = (np.isnan(before) != np.isnan(after)).sum(0)
    moved = np.flatnonzero((size > tolerance) | (collapsed > 0)).tolist()
    if not moved:
        return
    # A small change can grow for some layers before it passes the tolerance.
    first = moved[0]
    while first and size[first - 1] > tolerance / MARGIN:
        first -= 1
    lines = [
        f"{len(moved)} of {len(size)} layers moved: {ranges(moved)}. The first affected is layer {first}.",
        f"A layer moves when its mean |Δα| over the {len(change)} texts exceeds {tolerance:g}.",
    ]
    if stored.precision != today.precision:
        lines.append(f"The baseline is in {stored.precision}, and this model in {today.precision}.")
    lines.append("layer  mean |Δα|    mean Δα  largest |Δα|")
    for layer in [*range(first, moved[0]), *moved]:
        note = f"  ({collapsed[layer]} texts have an α on one side only)" if collapsed[layer] else ""
        column = change[:, layer]
        lines.append(f"{layer:5}  {size[layer]:9.6f}  {column.mean():+9.6f}  {abs(column).max():12.6f}{note}")
    raise SpectralError("\n".join(lines))


def _require_comparable(
    stored: Profile, today: Profile, before: tuple[int, ...], after: tuple[int, ...]
) -> None:
    causes = {
        f"on other prompts ({before[0]} then, {after[0]} now)": stored.prompts != today.prompts
        or before[0] != after[0],
        "with another tokenizer: the same prompts now give other tokens": stored.prompts == today.prompts
        and stored.tokens != today.tokens,
        f"on a model of {before[1]} layers, and this one has {after[1]}": before[1] != after[1],
        "with another estimator of α": stored.estimator != today.estimator,
    }
    if found := [cause for cause, holds in causes.items() if holds]:
        raise SpectralError(f"The baseline cannot be compared. It was made {'; and '.join(found)}.")
