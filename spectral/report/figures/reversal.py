"""The counterpart of the paper's Figure 2."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from spectral.evidence.format import Run
from spectral.findings.phase.layer_groups import each_layer
from spectral.findings.phase.reversal import matched_reversal, reversal
from spectral.findings.phase.task_types import contrast, level
from spectral.harness.subjects import Catalog, Group, Unmeasured
from spectral.printed import paper
from spectral.report.figures.intervals import band, forest, legend_above, tall_canvas
from spectral.report.figures.style import COLOURS, Drawn, canvas, literal

_ROLES = {"base": COLOURS[0], "instruct": COLOURS[3]}
Pairs = Mapping[Group, Sequence[Run]]


def draw(catalog: Catalog) -> Iterator[Drawn]:
    if generated := _recorded(catalog, "phase"):
        yield _across_pairs(generated, _recorded(catalog, "texts"))
        yield _across_layers(generated)


def _recorded(catalog: Catalog, suite: str) -> Pairs:
    found = {}
    for pair in catalog.pairs:
        with suppress(Unmeasured):
            found[pair] = list(pair.runs(suite).values())
    return found


def _across_pairs(generated: Pairs, read: Pairs) -> Drawn:
    table = paper("geometry")["table2"]
    series: dict[str, dict] = {"measured": {}, "equal token counts": {}, "same text, equal counts": {}}
    printed = {}
    for pair, runs in generated.items():
        found = [reversal(*runs), matched_reversal(*runs)]
        found += [matched_reversal(*read[pair])] if pair in read else []
        base, tuned = (f"{model.key} ({role})" for model, role in zip(pair.members, _ROLES, strict=True))
        for estimates, each in zip(series.values(), found, strict=False):
            estimates |= {base: each.base, tuned: each.tuned}
        for label, model in zip((base, tuned), pair.members, strict=True):
            if model.name in table:
                printed[label] = table[model.name]["delta"]
    figure, panels = tall_canvas(3 * len(generated))
    forest(panels[0], {name: estimates for name, estimates in series.items() if estimates}, printed)
    panels[0].set_xlabel("Δα, reasoning less factual")
    legend_above(figure, panels)
    caption = "Δα in each base model and its fine-tune, with 95% intervals (the paper's Figure 2C)."
    return Drawn("reversal-pairs", caption, figure)


def _across_layers(pairs: Pairs) -> Drawn:
    figure, panels = canvas(3 * len(pairs), width=3.7, height=2.9)
    for at, (pair, runs) in enumerate(pairs.items()):
        profile, whole, response = panels[3 * at : 3 * at + 3]
        for (role, colour), run in zip(_ROLES.items(), runs, strict=True):
            layers = each_layer(run)
            band(profile, [level(layer, "reasoning") for layer in layers], colour, role)
            band(profile, [level(layer, "factual") for layer in layers], colour, "", "--")
            band(whole, [contrast(layer) for layer in layers], colour, role)
            band(response, [contrast(layer) for layer in each_layer(run, "response")], colour, role)
        profile.set(title=literal(pair.key), ylabel="α")
        for panel, title in ((whole, "whole sequence"), (response, "response alone")):
            panel.axhline(0, color="black", linewidth=0.7)
            panel.set(title=title, ylabel="Δα")
    legend_above(figure, panels)
    caption = (
        "By layer, with 95% intervals (the paper's Figure 2A and 2B): α in reasoning (solid) and recall "
        "(dashed), and their difference on the whole sequence and on the response."
    )
    return Drawn("reversal-layers", caption, figure)
