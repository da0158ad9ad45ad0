"""The cascade's figures: one trajectory (G Figure 5), and correlation against distance (G Table 3)."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from spectral.evidence.format import Run
from spectral.findings.dynamics.cascade import Exponential, Pairs, fit_exponential, layer_pairs
from spectral.harness.subjects import Catalog, with_evidence
from spectral.printed import paper
from spectral.report.figures.style import (
    CONTROLLED,
    MEASURED,
    PRINTED,
    Drawn,
    literal,
    small_multiples,
)
from spectral.report.figures.trajectory import example


def draw(catalog: Catalog) -> Iterator[Drawn]:
    runs = with_evidence(catalog.models, "dynamics")
    if not runs:
        return
    figure, panels = small_multiples(len(runs))
    for panel, (model, run) in zip(panels, runs.items(), strict=True):
        _against_distance(panel, run)
        panel.set(title=literal(model.key), xlabel="distance, as a share of the layers", ylabel="ρ of ∇α")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    yield Drawn(
        "cascade-distance",
        "Correlation of ∇α between two layers, against their distance. Dots are the ten pairs of the "
        "paper's five layers, with their fitted exponential. The other two lines average all pairs at each "
        "distance, over windows wholly inside the response. Grey is printed for Qwen2.5-3B-Instruct (Table "
        "3).",
        figure,
    )
    yield from example("cascade-trajectory", runs, "reasoning")


def _against_distance(panel: Axes, run: Run) -> None:
    printed, share = paper("dynamics"), np.linspace(0, 1)
    span, its_span = max(run["track"].shape[1] - 1, 1), printed["layers"][-1]
    curve = Exponential(printed["exponential"]["amplitude"], 1 / printed["exponential"]["tau"])
    points = [(np.ptp(row["layers"]) / its_span, row["rho"]) for row in printed["table3"]]
    panel.plot(*np.transpose(points), "x", color=PRINTED, markersize=4, label="printed")
    panel.plot(share, curve(share * its_span), color=PRINTED, linewidth=1, label="printed curve")
    five = layer_pairs(run)
    panel.plot(five.distance / span, five.average, "o", color=MEASURED, markersize=4, label="five layers")
    fitted = fit_exponential(five.distance, five.average)
    panel.plot(share, fitted(share * span), color=MEASURED, linewidth=1, label="their exponential")
    for track, style, label in (
        ("track", "-", "all pairs"),
        ("track.shuffled_response", ":", "all pairs, shuffled"),
    ):
        distance, rho = _by_distance(layer_pairs(run, inside=True, track=track, every=True))
        panel.plot(distance / span, rho, style, color=CONTROLLED, label=label)
    panel.set_ylim(min(panel.dataLim.ymin - 0.05, 0), 1.05)


def _by_distance(pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    distance, group, count = np.unique(pairs.distance, return_inverse=True, return_counts=True)
    return distance, np.bincount(group, pairs.average) / count
