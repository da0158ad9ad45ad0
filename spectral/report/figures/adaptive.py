"""Accuracy against generated tokens, for each way of spending more of them."""

from collections.abc import Iterator

from spectral.findings.answers import adaptive
from spectral.findings.answers.adaptive import ALPHA, BEST, LOWEST, RANDOM, REFITTED, RULES
from spectral.findings.answers.features import NAMES
from spectral.harness.subjects import Catalog, with_evidence
from spectral.report.figures.forest import legend_above
from spectral.report.figures.style import COLOURS, Drawn, canvas
from spectral.tasks.suites import ADAPTIVE


def draw(catalog: Catalog) -> Iterator[Drawn]:
    """A figure for each model that has the experiment."""
    shipped = (model for model in catalog.models if ADAPTIVE in model.shipped_suites)
    colours = dict(zip([rule for rule in RULES if rule not in (REFITTED, LOWEST)], COLOURS, strict=False))
    for model, run in with_evidence(shipped, ADAPTIVE).items():
        figure, panels = canvas(2, height=3.8)
        choosing, retrying = panels
        for rule, colour in colours.items():
            points = [adaptive.best_of(run, rule, count) for count in adaptive.samples(run)]
            choosing.plot(*zip(*points, strict=True), "o-", ms=4, color=colour, label=rule)
        for rule in (ALPHA, BEST):
            tokens, accuracy = adaptive.retrying(run, rule)
            retrying.plot(tokens, accuracy, color=colours[rule])
        retrying.plot(tokens[[0, -1]], accuracy[[0, -1]], color=colours[RANDOM])
        for panel, title in zip(
            panels, ("choosing among 1 to 4 samples", "retrying the doubtful first"), strict=True
        ):
            panel.plot(tokens[0], accuracy[0], "k*", ms=10, label="greedy")
            panel.set(title=title, xlabel="generated tokens a problem", ylabel="accuracy")
        retrying.sharey(choosing)
        choosing.autoscale(axis="y")
        legend_above(figure, panels)
        caption = (
            f"{len(run['right'])} unseen GSM8K problems. A retry adds four samples to the greedy answer, and "
            f"votes. The best signal is the {NAMES[run.manifest.details['best']]}."
        )
        yield Drawn(f"adaptive-{model.key}", caption, figure)
