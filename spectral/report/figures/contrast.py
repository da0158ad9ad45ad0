"""Two groups' α against length, and their differences at each layer."""

import math
from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

from spectral.findings.phase.contrast import Contrast, Groups
from spectral.report.contrast import LABELS
from spectral.report.figures.intervals import band
from spectral.report.figures.style import COLOURS, canvas, wrapped


def draw_contrast(groups: Groups, by_layer: Sequence[Contrast], subject: str) -> Figure:
    """The first panel shows whether the lengths overlap, which the second's adjustment rests on."""
    figure, (texts, layers) = canvas(2, width=5.6, height=5)
    figure.suptitle(wrapped(subject, 70))
    sides = zip(
        groups.names, groups.sides(groups.tokens), groups.sides(groups.mean_alpha()[groups.rows]), strict=True
    )
    points, labels = [], []
    for (name, tokens, alpha), colour, marker in zip(sides, COLOURS[3:], "o^", strict=False):
        points.append(texts.scatter(tokens, alpha, 12, colour, marker=marker, alpha=0.6, linewidths=0))
        labels.append(wrapped(f"{'AB'[len(labels)]}: {name}", 40))
    texts.set(xscale="log", xlabel="tokens", ylabel="α, mean over layers", title="each text")
    texts.xaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5)),
        major_formatter=ScalarFormatter(),
        minor_formatter=NullFormatter(),
    )
    below = {"loc": "upper left", "bbox_to_anchor": (0, -0.16), "frameon": False}
    texts.legend(points, labels, **below)

    layers.axhline(0, color="black", linewidth=0.7)
    for (field, label), colour in zip(LABELS.items(), COLOURS, strict=False):
        estimates = [getattr(layer, field) for layer in by_layer]
        if not all(math.isnan(estimate.value) for estimate in estimates):
            band(layers, estimates, colour, label)
    layers.set(ylabel="Δα", title="A less B, with each layer's 95% interval")
    layers.legend(**below)
    return figure
