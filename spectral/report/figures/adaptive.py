"""Accuracy against generated tokens, for each way of spending more of them."""

from collections.abc import Iterator

from spectral.findings.answers import adaptive
from spectral.findings.answers.adaptive import ALPHA, BEST, LOWEST, RANDOM, REFITTED, RULES
from spectral.harness.subjects import Catalog, with_evidence
from spectral.harness.wording import name_of
from spectral.report.figures.style import COLOURS, Drawn, canvas
from spectral.tasks.suites import ADAPTIVE


def draw(catalog: Catalog) -> Iterator[Drawn]:
    """A figure for each model that has the experiment."""
    shipped = (model for model in catalog.models if ADAPTIVE in model.shipped_suites)
    colours = dict(zip([rule for rule in RULES if rule not in (REFITTED, LOWEST)], COLOURS, strict=False))
    for model, run in with_evidence(shipped, ADAPTIVE).items():
        figure, (choosing, retrying) = panels = canvas(2, height=3.8)
        for rule, colour in colours.items():
            points = [adaptive.best_of(run, rule, count) for count in adaptive.samples(run)]
            choosing.plot(*zip(*points, strict=True), "o-", ms=4, color=colour, label=rule)
        for rule in (ALPHA, BEST):
            tokens, accuracy = adaptive.retrying(run, rule)
            retrying.plot(tokens, accuracy, color=colours[rule], label=f"the doubtful, by {rule}")
        retrying.plot(tokens[[0, -1]], accuracy[[0, -1]], color=colours[RANDOM], label="at random")
        for panel, title in zip(panels[1], ("choosing among 1 to 4 samples", "retrying"), strict=True):
            panel.plot(tokens[0], accuracy[0], "k*", ms=10, label="greedy")
            panel.set(title=title, xlabel="generated tokens a problem", ylabel="accuracy")
            panel.legend(frameon=False, fontsize=8)
        retrying.sharey(choosing)
        choosing.autoscale(axis="y")
        caption = (
            f"{name_of(model.key)} on {len(run['right'])} GSM8K problems that no predictor was fitted on."
        )
        yield Drawn(f"adaptive-{model.key}", caption, figure)
