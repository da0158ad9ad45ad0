"""What is known of a generation after so many tokens. Recording and the live monitor both call this."""

import numpy as np

CHECKPOINTS = (0, 8, 16, 32, 64, 128)
"""Response tokens fed so far."""


def checkpoint_features(track: np.ndarray, prompt_length: int) -> np.ndarray:
    """Mean window α at each checkpoint: (layers, positions) -> (checkpoints, layers).

    `track` has a column for each token of one sequence, with no padding: the α of the window that ends there.
    Checkpoint 0 averages the prompt's windows; checkpoint k, those that end on the first k response tokens.
    It is NaN where the sequence is shorter than that, or none of those windows has an α.
    """
    features = np.full((len(CHECKPOINTS), len(track)), np.nan)
    for at, count in enumerate(CHECKPOINTS):
        if prompt_length + count <= track.shape[1]:
            windows = track[:, prompt_length : prompt_length + count] if count else track[:, :prompt_length]
            counts = np.isfinite(windows).sum(1)
            np.divide(np.nansum(windows, 1), counts, out=features[at], where=counts > 0)
    return features
