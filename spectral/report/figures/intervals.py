"""Estimates with their 95% intervals: one line a subject, or a band over the layers."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spectral.analysis.estimate import Estimate
from spectral.report.figures.style import COLOURS, PRINTED, canvas, wrapped


def tall_canvas(lines: int, panels: int = 1) -> tuple[Figure, list[Axes]]:
    """A figure that grows with the number of subjects listed down its side."""
    return canvas(panels, width=7.5 if panels == 1 else 5, height=1.6 + 0.36 * lines)


def with_errors(estimates: Sequence[Estimate]) -> tuple[np.ndarray, np.ndarray]:
    """Values, and their reach below and above, as `errorbar` takes them."""
    low, value, high = np.array([(each.low, each.value, each.high) for each in estimates]).T
    return value, np.array([value - low, high - value])


def forest(
    panel: Axes,
    labels: Sequence[str],
    series: Mapping[str, Mapping[str, Estimate]],
    printed: Mapping[str, float],
    null: float = 0.0,
) -> None:
    """A line for each label. Any series, and the paper's `printed` values, may lack some."""
    shown = [name for name, estimates in series.items() if estimates]
    for at, name in enumerate(series):
        if name in shown:
            values, errors = with_errors(list(series[name].values()))
            offset = 0.24 * (shown.index(name) - (len(shown) - 1) / 2)
            heights = [labels.index(label) + offset for label in series[name]]
            panel.errorbar(
                values,
                heights,
                xerr=errors,
                fmt="os^v"[at % 4],
                ms=4.5,
                color=COLOURS[at % len(COLOURS)],
                label=name,
            )
    if printed:
        heights = [labels.index(label) for label in printed]
        panel.plot(list(printed.values()), heights, "D", ms=6, mfc="none", color=PRINTED, label="printed")
    panel.axvline(null, color="black", linewidth=0.7)
    panel.set_yticks(range(len(labels)), map(wrapped, labels))
    panel.set_ylim(len(labels) - 0.5, -0.5)
    panel.set_yticks(np.arange(len(labels)) + 0.5, minor=True)
    panel.tick_params(axis="y", which="both", length=0)
    panel.grid(axis="y", which="minor", color="#eeeeee")


def legend_above(figure: Figure, panels: Sequence[Axes]) -> None:
    """One legend for all the panels, where it covers no data."""
    entries: dict[str, Artist] = {}
    for panel in panels:
        handles, labels = panel.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    figure.legend(list(entries.values()), list(entries), loc="outside upper center", ncols=4, frameon=False)


def band(panel: Axes, estimates: Sequence[Estimate], colour: str, label: str) -> None:
    """One estimate a layer."""
    layers = range(len(estimates))
    panel.plot(layers, [each.value for each in estimates], color=colour, label=label)
    low, high = [each.low for each in estimates], [each.high for each in estimates]
    panel.fill_between(layers, low, high, color=colour, alpha=0.15, linewidth=0)
    panel.set_xlabel("layer")
    panel.locator_params(axis="x", integer=True)
