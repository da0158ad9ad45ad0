"""The counterparts of G's Figures 7 to 9, and α beside its baselines."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from spectral.analysis import gain
from spectral.analysis.correctness import by_layer, by_phase
from spectral.analysis.estimate import Estimate
from spectral.analysis.problems import PHASES, as_in_paper, before_answer
from spectral.evidence.format import Run
from spectral.harness.row import Row
from spectral.harness.rules import SMALLEST_EFFECT
from spectral.harness.subjects import Catalog, with_evidence
from spectral.printed import paper
from spectral.report.figures.style import COLOURS, CONTROLLED, MEASURED, PRINTED, Drawn, canvas, literal

Runs = Mapping[str, Run]


def draw(catalog: Catalog, rows: Sequence[Row]) -> Iterator[Drawn]:
    found = with_evidence(catalog.models, "problems")
    runs = {literal(model.key): run for model, run in found.items() if not as_in_paper(run).obstacle}
    if runs:
        yield from (_phases(runs), _controls(runs), _layers(runs), _capability(runs))


def _printed() -> dict[str, Any]:
    return {key: row for key, row in paper("prediction")["table4"].items() if row["accuracy"] > 0}


def _bars(panel: Axes, estimates: Sequence[Estimate], shift: float = 0.0, **style: Any) -> None:
    value, low, high = np.array([(e.value, e.low, e.high) for e in estimates]).T
    panel.errorbar(
        value, np.arange(len(value)) + shift, xerr=[value - low, high - value], fmt="o", markersize=4, **style
    )


def _model_axis(panel: Axes, names: Sequence[str], label: str, null: float) -> None:
    panel.axvline(null, color="black", linewidth=0.6)
    panel.set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5), xlabel=label)


def _phases(runs: Runs) -> Drawn:
    printed = _printed()
    figure, (best, each) = canvas(2, width=5.5, height=1.2 + 0.32 * (len(runs) + len(printed)))
    results = [by_phase(run) for run in runs.values()]
    _bars(best, [result.best.estimate for result in results], color=MEASURED)
    best.plot(
        [row["auc"] for row in printed.values()], len(runs) + np.arange(len(printed)), "x", color=PRINTED
    )
    names = [f"{key} ({result.name})" for key, result in zip(runs, results, strict=True)]
    _model_axis(
        best, names + [f"printed: {key} ({row['phase']})" for key, row in printed.items()], "best AUC", 0.5
    )
    for label in best.get_yticklabels()[len(runs) :]:
        label.set_color(PRINTED)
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
    figure, (levels, added) = canvas(2, width=5.5, height=1.8 + 0.55 * len(runs))
    tables = [before_answer(run) for run in runs.values()]
    alone, over = (
        [gain.alpha_alone(table) for table in tables],
        [gain.over_baseline(table) for table in tables],
    )
    series = {
        "α alone": [result.joint for result in alone],
        "α within task type": [result.within_type for result in alone],
        "baseline": [result.baseline for result in over],
        "baseline and α": [result.joint for result in over],
    }
    colours = (MEASURED, COLOURS[5], COLOURS[2], CONTROLLED)
    for shift, colour, (label, estimates) in zip(
        (-0.27, -0.09, 0.09, 0.27), colours, series.items(), strict=True
    ):
        _bars(levels, estimates, shift, color=colour, label=label)
    _model_axis(levels, list(runs), "AUC before the answer", 0.5)
    _bars(added, [result.gain.estimate for result in over], color=CONTROLLED)
    added.axvline(
        SMALLEST_EFFECT, color="black", linewidth=0.6, linestyle="--", label="smallest effect of interest"
    )
    _model_axis(added, list(runs), "AUC that α adds to the baseline", 0)
    figure.legend(loc="outside lower center", ncols=5, frameon=False)
    return Drawn(
        "correctness-controls",
        "Out-of-fold AUC from the tokens before the answer, with 95% intervals. The baseline holds task "
        "type, lengths and mean log-probability. α's phase or layer is chosen inside the folds.",
        figure,
    )


def _layers(runs: Runs) -> Drawn:
    figure, panels = canvas(
        len(runs), columns=4, width=3.3 if len(runs) > 1 else 6, height=2.4 if len(runs) > 1 else 3.6
    )
    for panel, (name, run) in zip(panels, runs.items(), strict=True):
        aucs = by_layer(run).aucs
        panel.axhline(0.5, color="black", linewidth=0.6)
        panel.plot(aucs, "o-", color=MEASURED, markersize=3)
        if row := _printed().get(name):
            panel.plot(row["layer"], row["layer_auc"], "x", color=PRINTED)
        panel.set(title=name, xlabel="layer", ylabel="AUC", ylim=(min(0.35, aucs.min() - 0.02), 1.02))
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
        best = by_phase(run).best.estimate
        panel.errorbar(
            as_in_paper(run).labels.mean(),
            best.value,
            [[best.value - best.low], [best.high - best.value]],
            fmt="os^D"[at // len(COLOURS) % 4],
            color=COLOURS[at % len(COLOURS)],
            label=name,
        )
    panel.axhline(0.5, color="black", linewidth=0.6)
    panel.set(xlabel="accuracy", ylabel="best AUC", xlim=(0, None))
    figure.legend(loc="outside right upper", frameon=False, fontsize="small")
    return Drawn(
        "correctness-capability", "The best phase's AUC, with its 95% interval, against accuracy.", figure
    )
