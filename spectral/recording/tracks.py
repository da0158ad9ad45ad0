"""Window α along a transcript."""

from collections.abc import Callable
from zlib import crc32

import numpy as np
from torch import Tensor

from spectral.engine.windows import WINDOW, window_alpha
from spectral.models.decoding import Transcript
from spectral.recording.recorder import Numbers
from spectral.tasks.task import Task


def trajectories(task: Task, transcript: Transcript) -> Numbers:
    """Window α at every position, and the same after shuffling, in one order for all layers."""
    states, split = transcript.states, len(transcript.prompt)
    rng = np.random.default_rng(crc32(task.id.encode()))
    orders = {
        "track.shuffled": rng.permutation(states.shape[1]),
        "track.shuffled_response": np.r_[:split, split + rng.permutation(len(transcript.response))],
    }
    tracks = {"track": window_track(states)} | {
        name: window_track(states[:, order]) for name, order in orders.items()
    }
    return {name: track.astype(np.float32) for name, track in tracks.items()}


def window_track(states: Tensor, estimator: Callable[[Tensor], Tensor] = window_alpha) -> np.ndarray:
    """(layers, positions), as the monitor gives it."""
    track = np.full(states.shape[:2], np.nan)
    track[:, WINDOW - 1 :] = estimator(states).cpu().numpy()
    return track
