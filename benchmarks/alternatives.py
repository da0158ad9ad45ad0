"""What people would write without this package. Each is given its best layout, and the same fit."""

from importlib import import_module
from importlib.util import find_spec

import numpy as np
import torch

STOCK = "batched svdvals"
RECIPE = "the paper's recipe"
LOOP = "svdvals, a layer at a time"
WINDOW = 10


def slope(values):
    log_k = torch.arange(1, values.shape[-1] + 1, device=values.device).log()
    log_k = log_k - log_k.mean()
    return -(values.clamp(min=1e-30).log() @ log_k) / (log_k @ log_k)


def centred(states):
    states = states.float()
    return states - states.mean(-2, keepdim=True)


def recipe(layers):
    """App. B.2: `torch.linalg.svd` of each layer's centred states."""
    return [slope(torch.linalg.svd(centred(layer), full_matrices=False).S) for layer in layers]


def stock(states):
    """`svdvals` is four times as fast on the tall orientation."""
    matrices = centred(states)
    return slope(torch.linalg.svdvals(matrices.mT if states.shape[-2] < states.shape[-1] else matrices))


def stock_windows(states):
    """Unfolded a layer at a time, which keeps the copies small."""
    return [stock(layer.unfold(-2, WINDOW, 1).mT) for layer in states]


def printed_windows(states):
    """As `stock_windows`, but centred in float16, as the paper did it."""
    unfolded = (layer.half().unfold(-2, WINDOW, 1).mT for layer in states)
    return [slope(torch.linalg.svdvals((x - x.mean(-2, keepdim=True)).float().mT)) for x in unfolded]


def peers(states):
    """The libraries of the `peers` extra that are installed."""
    found = {}
    if find_spec("weightwatcher"):
        svd_vals = import_module("weightwatcher.RMT_Util").svd_vals
        found["WeightWatcher"] = lambda: [
            slope(torch.tensor(svd_vals(centred(x).cpu().numpy()))) for x in states
        ]
    if find_spec("reptrix"):
        get_alpha, fitted = import_module("reptrix.alpha").get_alpha, min(states.shape[1:]) - 1
        if fitted > 20:  # It fails on fewer values.
            found["reptrix"] = lambda: [get_alpha(x, fit_range=np.arange(fitted)) for x in states]
    return found


def stacked(hidden_states):
    """`generate`'s hidden states as (layers, batch, positions, hidden)."""
    return torch.cat([torch.stack(step[1:]) for step in hidden_states], 2)
