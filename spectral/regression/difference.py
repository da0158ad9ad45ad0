"""How today's signature differs from a baseline, in the words that the fixture fails with."""

import numpy as np

from spectral.errors import SpectralError
from spectral.regression.baseline import Signature
from spectral.regression.tolerance import MARGIN, OUTPUT_SCALE, round_off
from spectral.text import ranges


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
