"""What predicts a right answer without α: the task type, lengths and the model's own confidence."""

import numpy as np

from spectral.analysis.estimate import finite_mean

_SMALLEST_TYPE = 5
_MOST_TYPES = 50


def type_columns(kinds: np.ndarray) -> np.ndarray:
    """An indicator for each of the commonest task types: (problems, types). Rare ones share the intercept."""
    names, counts = np.unique(kinds, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_TYPES]
    return (kinds[:, None] == names[commonest[counts[commonest] >= _SMALLEST_TYPE]]).astype(float)


def log_lengths(*lengths: np.ndarray) -> np.ndarray:
    return np.log1p(np.column_stack(lengths).astype(float))


def confidence(logprobs: np.ndarray, tokens: np.ndarray | int) -> np.ndarray:
    """Mean log-probability of each response's first `tokens`: (problems, 1), NaN where there are none."""
    counted = np.arange(logprobs.shape[1]) < np.reshape(tokens, (-1, 1))
    return finite_mean(np.where(counted, logprobs, np.nan), 1)[:, None]
