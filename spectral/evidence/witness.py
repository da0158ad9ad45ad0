"""Witnesses: small real matrices kept with a run, on which today's engine must agree before it is judged."""

import numpy as np

from spectral.engine.spans import fit_spans
from spectral.engine.windows import window_alpha
from spectral.errors import SpectralError
from spectral.evidence.format import Arrays, Run

_TOLERANCE = 1e-6


def witness(states: np.ndarray) -> Arrays:
    """(matrices, tokens, hidden) states, with what the engine makes of them."""
    tokens = states.shape[1]
    whole, tail = fit_spans(states, [(0, tokens), (1, tokens)])
    return {
        "witness.states": states,
        "witness.alpha": whole.alpha,
        "witness.r2": whole.r2,
        "witness.participation_ratio": whole.participation_ratio,
        "witness.tail": tail.alpha,
        "witness.windows": window_alpha(states),
    }


def verify(run: Run) -> None:
    if "witness.states" not in run:
        raise SpectralError(
            f"The run {run.path} has no witnesses, so the engine cannot be checked against it."
        )
    for name, today in witness(run["witness.states"]).items():
        stored = run[name]
        if today.shape != stored.shape or not np.allclose(today, stored, 0, _TOLERANCE, equal_nan=True):
            raise SpectralError(
                f"Today's engine disagrees with the run {run.path} on {name}: stored {stored.ravel()[:3]}, "
                f"recomputed {today.ravel()[:3]}. No claim is judged on it until they agree."
            )
