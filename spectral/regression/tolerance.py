"""How much of a change is round-off, for the fixture and for the comparison of runs."""

from spectral.errors import SpectralError

ROUND_OFF = {"float32": 5e-5, "float16": 2e-3, "bfloat16": 1e-2}
"""Tolerances in α: about `MARGIN` times what batch size, threads and kernels do to an unchanged model."""
MARGIN = 10
OUTPUT_SCALE = 20
"""The output's tolerance, in nats a token, as a multiple of that in α. It leaves about the same margin."""


def round_off(*precisions: str) -> float:
    """That of the finest precision, so that a change of precision counts as a change."""
    return min(ROUND_OFF.get(precision, ROUND_OFF["float32"]) for precision in precisions)


def require_tolerance(tolerance: float | None) -> None:
    """Refuses a negative tolerance, and NaN, which nothing would exceed."""
    if tolerance is not None and not tolerance >= 0:
        raise SpectralError(f"The tolerance must be zero or more, not {tolerance}.")
