"""What predicts a right answer without α: the task type, lengths and the model's own confidence."""

import numpy as np

from spectral.analysis.estimate import finite_mean

_SMALLEST_TYPE = 5
_SMALLEST_WITH_A_SLOPE = 15
_MOST_TYPES = 50


def type_columns(kinds: np.ndarray, smallest: int = _SMALLEST_TYPE) -> np.ndarray:
    """An indicator for each of the commonest task types: (problems, types). Rare ones share the intercept."""
    names, counts = np.unique(kinds, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_TYPES]
    return (kinds[:, None] == names[commonest[counts[commonest] >= smallest]]).astype(float)


def log_lengths(*lengths: np.ndarray) -> np.ndarray:
    """(problems, lengths)."""
    return np.log1p(np.column_stack(lengths).astype(float))


def _first(values: np.ndarray, tokens: np.ndarray | int) -> np.ndarray:
    counted = np.arange(values.shape[1]) < np.reshape(tokens, (-1, 1))
    return np.where(counted, values, np.nan)


def confidence(logprobs: np.ndarray, tokens: np.ndarray | int) -> np.ndarray:
    """Mean log-probability of each response's first `tokens`: (problems, 1), NaN where there are none."""
    return finite_mean(_first(logprobs, tokens), 1)[:, None]


def token_summary(values: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """The mean, the least and the greatest of each row's first `tokens`: (problems, 3), NaN with none."""
    first = _first(values, tokens)
    extremes = [pick.reduce(first, axis=1, initial=np.nan) for pick in (np.fmin, np.fmax)]
    return np.column_stack([finite_mean(first, 1), *extremes])


def length_curves(prompt: np.ndarray, response: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """What straight lines in log length lack: bends, and each task type's own slopes."""
    lengths = log_lengths(prompt, response, prompt + response)
    lengths -= lengths.mean(0)
    slopes = type_columns(kinds, _SMALLEST_WITH_A_SLOPE)[:, :, None] * lengths[:, None, :2]
    bends = [lengths**2, lengths[:, 0] * lengths[:, 1], lengths[:, 2] ** 3]
    return np.column_stack([*bends, slopes.reshape(len(lengths), 2 * slopes.shape[1])])
