"""The accuracy that is kept when the least sure answers are dropped."""

import math

import numpy as np
from scipy.special import ndtri

from spectral.analysis.auc import UNIT, ranks
from spectral.analysis.estimate import TAIL, Estimate
from spectral.analysis.folds import splits
from spectral.analysis.permutation import SEED


def accuracy_kept(
    scores: np.ndarray, labels: np.ndarray, folds: np.ndarray, share: float, dispersion: float = 1.0
) -> Estimate:
    """Among the `share` of problems with the highest out-of-fold scores, with Wilson's interval.

    Each fold has its own model, so problems are ranked within folds. Ties fall at random, not in file order.
    `dispersion` problems are worth one independent problem.
    """
    places = np.empty(len(labels))
    for _, held in splits(folds):
        places[held] = (ranks(scores[held]) + 0.5) / len(held)
    order = np.lexsort((np.random.default_rng(SEED).random(len(labels)), -places))
    count = math.ceil(share * len(labels))
    value, z = float(labels[order[:count]].mean()), float(ndtri(1 - TAIL))
    pull = dispersion * z**2 / count
    centre = (value + pull / 2) / (1 + pull)
    half = math.sqrt(pull * value * (1 - value) + pull**2 / 4) / (1 + pull)
    return Estimate(value, max(0.0, centre - half), min(1.0, centre + half), count, UNIT)
