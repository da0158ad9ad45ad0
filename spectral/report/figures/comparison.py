"""Two runs' profiles, and their difference at each layer."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from spectral.regression.comparison import Comparison
from spectral.report.figures.style import COLOURS, canvas, literal


def draw_comparison(comparison: Comparison) -> Figure:
    """A row of two panels for each suite."""
    figure, axes = canvas(2 * len(comparison.shifts), columns=2, width=5.2)
    for shift, profiles, changes in zip(comparison.shifts, axes[::2], axes[1::2], strict=True):
        layers = np.arange(len(shift.layers))
        value, low, high = np.array([(each.value, each.low, each.high) for each in shift.layers]).T
        profiles.plot(layers, shift.before, ".-", label="A")
        profiles.plot(layers, shift.before + value, ".--", label="B")
        profiles.set(title=literal(f"{shift.suite}, span {comparison.span}"), ylabel="mean α")
        changes.axhline(0, color="black", linewidth=0.6)
        changes.fill_between(layers, low, high, alpha=0.25, linewidth=0, label="joint 95% interval")
        changes.plot(layers, value, ".-")
        if moved := shift.moved:
            changes.plot(moved, value[moved], "o", color=COLOURS[1], markersize=4, label="moved")
        changes.set(title=f"B less A, on {shift.tasks} tasks", ylabel="Δα")
        for panel in (profiles, changes):
            panel.set_xlabel("layer")
            panel.xaxis.set_major_locator(MaxNLocator(integer=True))
            panel.legend(frameon=False)
    return figure
