"""Perplexity against depth, and the predicted depth against the best one."""

from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from spectral.evidence.format import Run
from spectral.findings.corpora import depth
from spectral.harness.subjects import Catalog, with_evidence
from spectral.printed import paper
from spectral.report.figures.intervals import legend_above
from spectral.report.figures.style import COLOURS, CONTROLLED, MEASURED, PRINTED, Drawn, canvas, literal

_MODELS = {
    "crystal": ("crystallized", MEASURED),
    "weak": ("crystallized, half strength", CONTROLLED),
    "random": ("random layers", COLOURS[2]),
    "tuned": ("tuned", MEASURED),
}
_BASELINES = {
    "none": ("no layers", "--"),
    "unigram": ("unigram model", "-."),
    "bigram": ("bigram model", ":"),
}


def _panel(panel: Axes, name: str, run: Run) -> None:
    for model in filter(set(run["model"]).__contains__, _MODELS):
        curve, (label, colour) = depth.losses(run, model), _MODELS[model]
        seeds = np.exp(curve.by_seed)
        panel.plot(curve.depths, curve.perplexity, "o-", color=colour, markersize=3, label=label)
        panel.fill_between(curve.depths, seeds.min(0), seeds.max(0), color=colour, alpha=0.15, linewidth=0)
    for model, (label, style) in _BASELINES.items():
        panel.axhline(depth.baseline(run, model), color="black", linestyle=style, linewidth=0.8, label=label)
    panel.axvline(depth.predicted(run), color=COLOURS[3], label="predicted depth")
    if name == "wikipedia":
        _printed(panel, "tuned" in run["model"])
    panel.set(title=literal(name), xlabel="layers", ylabel="held-out perplexity", yscale="log")
    panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    panel.yaxis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_formatter=NullFormatter())


def _printed(panel: Axes, tuned: bool) -> None:
    printed = paper("depth")["depth"]
    panel.plot(
        printed["depths"], printed["tuned" if tuned else "crystal"], "x", color=PRINTED, label="printed"
    )
    if not tuned:
        curve = depth.DepthCurve(
            **{key: value for key, value in printed["curve"].items() if key != "optimum"}
        )
        layers = np.linspace(1, max(printed["depths"]))
        panel.plot(layers, curve(layers), color=PRINTED, label="printed curve")


def _curves(runs: Mapping[str, Run]) -> Figure:
    figure, panels = canvas(len(runs), columns=2, width=5.2 if len(runs) > 1 else 8, height=3.8)
    for panel, (name, run) in zip(panels, runs.items(), strict=True):
        _panel(panel, name, run)
    legend_above(figure, panels, fontsize=9)
    return figure


def _predicted_against_best(runs: Mapping[str, Run]) -> Figure:
    figure, (panel,) = canvas(width=6.4, height=4)
    for index, (name, run) in enumerate(runs.items()):
        curve, predicted = depth.losses(run, "crystal"), depth.predicted(run)
        by_seed, colour = curve.depths[curve.by_seed.argmin(1)], COLOURS[index % len(COLOURS)]
        panel.plot(predicted, curve.best, "o", color=colour, label=literal(name))
        panel.vlines(predicted, by_seed.min(), by_seed.max(), color=colour)
    best = paper("depth")["depth"]["best"]
    panel.plot(best, best, "x", color=PRINTED, label="printed")
    panel.axline((0, 0), slope=1, color="black", linewidth=0.8, label="best = predicted")
    reach = 1.1 * max(panel.get_xlim()[1], panel.get_ylim()[1])
    panel.set(xlabel="predicted depth, ceil(PR/3)", ylabel="best depth", xlim=(0, reach), ylim=(0, reach))
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def draw(catalog: Catalog) -> Iterator[Drawn]:
    swept, tuned = (
        {corpus.key: run for corpus, run in with_evidence(catalog.corpora, suite).items()}
        for suite in ("sweep", "tuning")
    )
    if swept:
        caption = "Training-free perplexity of the reconstruction against depth. Bands span the seeds."
        yield Drawn("depth-sweep", caption, _curves(swept))
        caption = "Each corpus's predicted depth against its best one. Bars span the seeds' best depths."
        yield Drawn("depth-predicted", caption, _predicted_against_best(swept))
    if tuned:
        yield Drawn(
            "depth-tuned", "Perplexity against depth after tuning the attention weights.", _curves(tuned)
        )
