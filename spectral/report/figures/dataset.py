"""Each layer's eigenvalues across a data set, with α-ReQ's fit."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from spectral.engine.streaming import weighted_line
from spectral.errors import SpectralError
from spectral.report.figures.style import canvas, literal, save

_MOST_LABELS = 12


def plot_spectra(table: pd.DataFrame, path: str | Path | None = None) -> Figure:
    """Draw each layer's eigenvalues on log axes, with α-ReQ's line over the range that was fitted.

    Args:
        table: What `profile_dataset` gave, or some of its rows.
        path: A .png, .svg or .pdf file to write.

    Returns:
        The matplotlib figure.

    Example:
        >>> spectral.plot_spectra(spectral.profile_dataset(model, batches), "spectra.png")
    """
    needed = {"module", "eigenvalues", "fit_first", "fit_last"}
    if not isinstance(table, pd.DataFrame) or table.empty or not needed <= set(table):
        raise SpectralError("plot_spectra needs one or more whole rows of a table from profile_dataset.")
    if any(isinstance(values, str) for values in table["eigenvalues"]):
        raise SpectralError("The eigenvalues are text, as CSV leaves them. Save the table with to_parquet.")
    figure, (panel,) = canvas(width=7.5, height=4)
    colours = colormaps["viridis"](np.linspace(0, 0.9, len(table)))
    labelled = np.linspace(0, len(table) - 1, _MOST_LABELS).round()
    for at, row in enumerate(table.itertuples()):
        slope, intercept = weighted_line(row.eigenvalues, row.fit_first, row.fit_last)
        label = f"{literal(row.module)}: α-ReQ {-slope:.2f}" if at in labelled else None
        panel.loglog(np.arange(len(row.eigenvalues)) + 1, row.eigenvalues, color=colours[at], label=label)
        ends = np.array([row.fit_first, max(row.fit_first, row.fit_last)])
        panel.plot(ends, np.exp(intercept) * ends**slope, "k--", linewidth=0.8)
    if (first := table["fit_first"].min()) < (last := table["fit_last"].max()):
        panel.axvspan(first, last, color="0.92", zorder=0, label=f"fitted range, {first} to {last}")
    panel.set(xlabel="index k", ylabel="eigenvalue of the covariance")
    figure.legend(loc="outside right upper", frameon=False, fontsize=8)
    if path is not None:
        save(figure, Path(path))
    return figure
