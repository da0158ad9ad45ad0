"""Problems that are not independent, such as several responses to one prompt."""

import numpy as np


def design_effect(residuals: np.ndarray, clusters: np.ndarray, terms: int = 1) -> float:
    """How many problems are worth one independent problem: 1 or more.

    `clusters` numbers them from 0, and `terms` were fitted to leave `residuals`. Whatever is compared with
    the residuals is taken to be constant within a cluster, which is the worst case.
    """
    sizes = np.bincount(clusters)
    most = float(sizes @ sizes / len(clusters))
    if most == 1 or len(sizes) <= terms or not residuals.any():
        return most
    together = np.square(np.bincount(clusters, residuals)).sum() / (1 - terms / len(sizes))
    apart = np.square(residuals).sum() / (1 - terms / len(clusters))
    return float(np.clip(together / apart, 1, most))
