"""A corpus's singular values, with an exponential and a power law through them."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from spectral.corpus.fits import exponential, power_law
from spectral.report.figures.style import COLOURS, MEASURED, canvas, literal


def spectrum_figure(name: str, values: np.ndarray) -> Figure:
    """For `spectral corpus --figure`."""
    figure, (panel,) = canvas(width=5.2)
    index, straight, power = np.arange(len(values)), exponential(values), power_law(values)
    panel.semilogy(index, values, ".", color=MEASURED, markersize=4, label="measured")
    label = f"exponential: λ = {straight.ratio:.3f}, R² = {straight.r2:.2f}"
    panel.plot(index, straight.fitted, color=COLOURS[1], label=label)
    panel.plot(index, power.fitted, color=COLOURS[2], label=f"power law: R² = {power.r2:.2f}")
    panel.set(title=literal(name), xlabel="index n", ylabel="singular value")
    panel.yaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
    if values[0] < 100 * values[-1]:
        panel.yaxis.get_major_locator().set_params(subs=(1, 2, 5))  # type: ignore[call-arg]
    panel.legend(frameon=False, fontsize=9)
    return figure
