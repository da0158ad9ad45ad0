"""The counterparts of G's Figures 7 to 9, and what α adds to its baseline."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from spectral.analysis.estimate import Estimate
from spectral.evidence.format import Run
from spectral.findings.answers.correctness import PHASES, by_layer, by_phase
from spectral.findings.answers.problems import as_in_paper, before_answer, over_baseline
from spectral.harness.rules import SMALLEST_EFFECT
from spectral.harness.subjects import Catalog, with_evidence
from spectral.printed import paper
from spectral.report.figures.intervals import forest, legend_above, tall_canvas, with_errors
from spectral.report.figures.style import COLOURS, MEASURED, PRINTED, Drawn, canvas, literal, small_multiples

Runs = Mapping[str, Run]


def draw(catalog: Catalog) -> Iterator[Drawn]:
    """The figures, for the models with enough right and wrong answers."""
    found = with_evidence(catalog.models, "problems")
    runs = {model.key: run for model, run in found.items() if not as_in_paper(run).obstacle}
    if runs:
        yield from (_phases(runs), _controls(runs), _layers(runs), _capability(runs))


def _printed() -> dict[str, Any]:
    return {key: row for key, row in paper("prediction")["table4"].items() if row["accuracy"] > 0}


def _phases(runs: Runs) -> Drawn:
    printed = {key: row["auc"] for key, row in _printed().items()}
    results = [by_phase(run) for run in runs.values()]
    measured = {key: result.best.estimate for key, result in zip(runs, results, strict=True)}
    measured |= {key: Estimate(np.nan) for key in printed if key not in runs}
    figure, (best, each) = tall_canvas(len(measured), 2)
    forest(best, {"measured": measured}, printed, null=0.5)
    best.set_xlabel("AUC of the best phase")
    legend_above(figure, [best])
    table = np.array([[result.aucs.get(name, np.nan) for name in PHASES] for result in results])
    each.imshow(table, cmap="Blues", vmin=0.5, vmax=1, aspect="auto")
    for (row, column), value in np.ndenumerate(table):
        if np.isfinite(value):
            each.text(
                column,
                row,
                f"{value:.2f}",
                ha="center",
                va="center",
                color="white" if value > 0.8 else "black",
            )
    each.set(xticks=range(len(PHASES)), xticklabels=PHASES, yticks=[], ylim=best.get_ylim())
    each.xaxis.tick_top()
    each.spines[:].set_visible(False)
    return Drawn(
        "correctness-phases",
        "Cross-validated AUC of α by the paper's protocol: the best layer phase with its 95% interval, and "
        "each phase. Grey is printed in Table 4. Models with too few right or wrong answers are left out.",
        figure,
    )


def _controls(runs: Runs) -> Drawn:
    tables = {key: before_answer(run) for key, run in runs.items()}
    gains = {key: over_baseline(problems, problems.alpha).estimate for key, problems in tables.items()}
    figure, (panel,) = tall_canvas(len(runs), 1)
    forest(panel, {"gain": gains}, {})
    panel.axvline(SMALLEST_EFFECT, color="black", linewidth=0.6, linestyle="--", label="smallest of interest")
    panel.set_xlabel("AUC that α adds")
    legend_above(figure, [panel])
    return Drawn(
        "correctness-controls",
        "The AUC that α of the tokens before the answer adds to task type, length and log-probability, "
        "with 95% intervals.",
        figure,
    )


def _layers(runs: Runs) -> Drawn:
    figure, panels = small_multiples(len(runs))
    for panel, (name, run) in zip(panels, runs.items(), strict=True):
        aucs = by_layer(run).aucs
        panel.axhline(0.5, color="black", linewidth=0.6)
        panel.plot(aucs, "o-", color=MEASURED, markersize=3)
        if row := _printed().get(name):
            panel.plot(row["layer"], row["layer_auc"], "x", color=PRINTED)
        panel.set(
            title=literal(name), xlabel="layer", ylabel="AUC", ylim=(min(0.35, aucs.min() - 0.02), 1.02)
        )
        panel.locator_params(axis="x", integer=True)
    return Drawn(
        "correctness-layers",
        "Cross-validated AUC of each layer's α alone, over the whole transcript. A grey cross, on the "
        "models of Table 4, is the best layer as printed.",
        figure,
    )


def _capability(runs: Runs) -> Drawn:
    figure, (panel,) = canvas(width=8, height=4.6)
    points = [(row["accuracy"], row["auc"]) for row in _printed().values()]
    panel.plot(*np.transpose(points), "x", color=PRINTED, label="printed (Table 4)")
    for at, (name, run) in enumerate(runs.items()):
        panel.errorbar(
            as_in_paper(run).labels.mean(),
            *with_errors([by_phase(run).best.estimate]),
            fmt="os^D"[at // len(COLOURS) % 4],
            color=COLOURS[at % len(COLOURS)],
            label=literal(name),
        )
    panel.axhline(0.5, color="black", linewidth=0.6)
    panel.set(xlabel="accuracy", ylabel="best AUC", xlim=(0, None))
    figure.legend(loc="outside right upper", frameon=False, fontsize="small")
    return Drawn(
        "correctness-capability", "The best phase's AUC, with its 95% interval, against accuracy.", figure
    )
