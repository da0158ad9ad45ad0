"""One generation, token by token: the counterpart of the paper's Figures 5 and 6."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter1d

from spectral.analysis.steps import movement
from spectral.evidence.spans import tracked_layers
from spectral.findings.dynamics.boundaries import boundaries
from spectral.report.figures.style import COLOURS, canvas, literal

_SMOOTHING = 3
"""Tokens, and only for the eye (the paper's App. B.2)."""
_MOST_LABELS = 12
_SHADE = "#F6E3B4"


def draw_trajectory(
    track: np.ndarray, layers: Sequence[int], prompt_length: int, pieces: Sequence[str], marks: np.ndarray
) -> Figure:
    """α, its variance over layers, and |∇α| with its spikes, over the response.

    `track` is (layers, positions) with the prompt and no padding; `layers` numbers its rows; `pieces` is the
    text of each response token; `marks` (positions,) says where the spikes are.
    """
    figure, (levels, spread, change) = canvas(3, columns=1, width=10, height=2.3)
    response = np.asarray(track, dtype=float)[:, prompt_length:]
    tokens = np.arange(response.shape[1])
    for row, colour in zip(tracked_layers(len(response)), COLOURS, strict=False):
        levels.plot(tokens, response[row], color=colour, linewidth=0.6, alpha=0.4)
        levels.plot(tokens, _smoothed(response[row]), color=colour, label=f"layer {layers[row]}")
    levels.set_ylabel("window α")
    levels.legend(ncols=5, frameon=False, loc="lower right", bbox_to_anchor=(1, 1), fontsize="small")
    spread.plot(tokens, np.ma.masked_invalid(response).var(0), color=COLOURS[0], linewidth=1)
    spread.set_ylabel("variance over layers")

    moved = movement(track)[prompt_length:]
    marked = np.flatnonzero(np.asarray(marks)[prompt_length:])
    steps = np.flatnonzero(boundaries(pieces)[:, : len(tokens)].any(0))
    full_height = change.get_xaxis_transform()
    change.vlines(steps, 0, 1, _SHADE, linewidth=2, transform=full_height, label="step boundary in the text")
    change.plot(tokens, moved, color=COLOURS[0], linewidth=1)
    change.plot(marked, moved[marked], "o", color=COLOURS[1], markersize=4, label="spike, from α alone")
    for at in _worth_labelling(marked[marked < len(pieces)], moved):
        # Escaped, because the bundled font has no glyphs for most scripts.
        text = literal(ascii(str(pieces[at])[:12]))
        change.annotate(text, (at, moved[at]), (0, 4), textcoords="offset points", ha="center", fontsize=7)
    change.margins(y=0.15)
    change.set(xlabel="response token", ylabel="mean |∇α|")
    change.legend(ncols=2, frameon=False, loc="lower right", bbox_to_anchor=(1, 1), fontsize="small")
    for panel in (levels, spread, change):
        panel.set_xlim(-1, max(len(tokens), 1))
    return figure


def _smoothed(values: np.ndarray) -> np.ndarray:
    known = np.isfinite(values)
    total, weight = gaussian_filter1d(np.stack([np.where(known, values, 0), known]), _SMOOTHING)
    return np.divide(total, weight, out=np.full(len(values), np.nan), where=known)


def _worth_labelling(marked: np.ndarray, moved: np.ndarray) -> list[int]:
    """The tallest spikes, far enough apart that their labels do not collide."""
    chosen: list[int] = []
    for at in marked[np.argsort(-moved[marked])]:
        if len(chosen) < _MOST_LABELS and all(abs(at - other) > len(moved) / 25 for other in chosen):
            chosen.append(int(at))
    return chosen
