"""G §4.7 and App. E: α tells a right answer from a wrong one, before it is given."""

from functools import partial
from itertools import pairwise

import numpy as np

from spectral.analysis.estimate import line, mean
from spectral.findings.answers import correctness
from spectral.findings.answers.problems import (
    as_in_paper,
    baselines,
    before_answer,
    held_out_auc,
    outcomes,
    over_baseline,
)
from spectral.harness import permuted, rules
from spectral.harness.claim import Finding
from spectral.harness.details import with_interval
from spectral.harness.rules import Judgement
from spectral.harness.subjects import Catalog, Group, Subject, all_models, each_model, joined, printed_for
from spectral.models.registry import MODELS
from spectral.printed import paper, recompute, rounding

PAPER = paper("prediction")
TABLE4, OOD = PAPER["table4"], PAPER["ood"]
SCORED = {key: row for key, row in TABLE4.items() if row["accuracy"] > 0}
"""The models that have an AUC."""
GAPS = {
    key: row["correct"] - row["incorrect"]
    for key, row in paper("geometry")["table7"].items()
    if "correct" in row
}
CHANCE, BAND, OOD_BAND = 0.5, 0.05, 0.10

finding = Finding(
    "correctness",
    "α predicts whether the answer is right",
    section="G §4.7, App. E",
    printed="AUC 1.000 on Qwen2.5-7B, and 0.893 on average over six models",
    order=7,
    headline=True,
    replicates=tuple(TABLE4),
    figures="spectral.report.figures.correctness",
)
every_model = each_model("problems")
transferring = each_model("ood", where=lambda model: model.name not in OOD or OOD[model.name]["auc"] > CHANCE)
"""All but the model on which the paper itself reports no transfer."""


def scored_models(catalog: Catalog) -> list[Group]:
    return (
        [joined(members)] if (members := [model for model in catalog.models if model.key in SCORED]) else []
    )


@finding.claim("mean", "paper", printed_for("table4"), lead=True)
def test_printed_mean(_: Subject) -> Judgement:
    """Table 4's AUCs average 0.893, with 0.5 entered for a model that got nothing right."""
    recomputed = recompute(np.mean, [row["auc"] for row in TABLE4.values()])
    details = {"without that model": float(np.mean([row["auc"] for row in SCORED.values()]))}
    return rules.arithmetic(recomputed, PAPER["mean_auc"]).beside(details=details)


@finding.claim("perfect", "paper", printed_for("qwen7b"))
def test_printed_perfect_layer(model: Subject) -> Judgement:
    """α at layer 23 alone separates right from wrong answers perfectly."""
    area = TABLE4[model.key]["layer_auc"]
    return rules.statement(
        area + rounding(area) >= 1, f"that needs an AUC of 1, and Table 4 has {area}", area
    )


@finding.claim("capability", "paper", printed_for("table4"))
def test_printed_capability(_: Subject) -> Judgement:
    """In Table 4, AUC rises monotonically with accuracy (§5.4)."""
    ordered = sorted((row["accuracy"], row["auc"]) for row in SCORED.values())
    falls = sum(after[1] < before[1] for before, after in pairwise(ordered))
    reason = f"it falls at {falls} of the {len(ordered) - 1} steps between the models that have an AUC"
    slope = line([accuracy for accuracy, _ in ordered], [area for _, area in ordered], "models").slope
    return rules.statement(not falls, reason, falls, len(ordered), "models").beside(
        details={"slope": with_interval(slope)}
    )


@finding.claim("lower", "paper", printed_for("table7"))
def test_printed_lower(_: Subject) -> Judgement:
    """Right answers have the lower α in each of Table 7's six models."""
    higher = sum(gap > 0 for gap in GAPS.values())
    return rules.statement(
        not higher, f"they have the higher α in {higher}", len(GAPS) - higher, len(GAPS), "models"
    )


@finding.claim("ood_sign", "paper", printed_for("qwen7b"))
def test_printed_ood_sign(model: Subject) -> Judgement:
    """Out of distribution, right answers differ from wrong ones in the same direction as within it."""
    within, overall = GAPS[model.key], OOD[model.key]["overall"]
    outside = overall["correct"] - overall["incorrect"]
    reason = (
        f"right less wrong is {within:+.3f} in Table 7 (§4.7 says lower too), and {outside:+.3f} in Table 8"
    )
    return rules.statement(within * outside > 0, reason, outside)


@finding.claim("ood_overall", "paper", printed_for(*OOD))
def test_printed_ood_overall(model: Subject) -> Judgement:
    """The overall row of the out-of-distribution table is the weighted mean of its categories."""
    rows, parts = OOD[model.key]["rows"], {}
    counts = {
        "correct": [row["right"] for row in rows],
        "incorrect": [row["n"] - row["right"] for row in rows],
    }
    for column, weights in counts.items():
        weighted = recompute(partial(np.average, weights=weights), [row[column] for row in rows])
        parts[column] = rules.arithmetic(weighted, OOD[model.key]["overall"][column])
    return rules.all_of(parts)


@finding.claim("auc", "measured", every_model, lead=True, quantity="AUC")
def test_auc(model: Subject) -> Judgement:
    """The best of four layer phases tells right from wrong answers better than chance."""
    run = model.run("problems")
    phases = correctness.by_phase(run)
    details: dict[str, float | str] = {"best phase": phases.name, **phases.aucs, **outcomes(run)}
    return permuted.above(phases.best, CHANCE).beside(SCORED.get(model.name, {}).get("auc", ""), details)


@finding.claim(
    "size",
    "measured",
    each_model("problems", where=lambda model: model.name in SCORED),
    lead=True,
    quantity="AUC",
)
def test_size(model: Subject) -> Judgement:
    """The best phase's AUC is within 0.05 of the printed one."""
    printed, best = SCORED[model.name]["auc"], correctness.by_phase(model.run("problems")).best
    return rules.number(best.estimate, printed - BAND, min(printed + BAND, 1), CHANCE).beside(printed)


@finding.claim("mean", "measured", scored_models, replicates=["+".join(k for k in MODELS if k in SCORED)])
def test_mean(models: Group) -> Judgement:
    """The mean AUC of the five models that have one in Table 4 is within 0.05 of theirs there."""
    runs = models.runs("problems", least=len(SCORED)).values()
    areas = [correctness.by_phase(run).best.estimate.value for run in runs]
    printed = float(np.mean([row["auc"] for row in SCORED.values()]))
    return rules.number(mean(areas, "models"), printed - BAND, 1, CHANCE).beside(
        f"{printed:.3f}, from Table 4"
    )


@finding.claim("layers", "measured", every_model)
def test_layers(model: Subject) -> Judgement:
    """Single layers in the last quarter of the model have a higher AUC than those in the first."""
    layers = correctness.by_layer(model.run("problems"))
    judgement = permuted.above(layers.rise)
    if not len(layers.aucs):
        return judgement
    best = {
        "best layer": layers.aucs.argmax(),
        "its AUC": layers.aucs.max(),
        "its p, as the best": layers.best_p,
    }
    return judgement.beside(details={name: float(value) for name, value in best.items()})


@finding.claim("lower", "measured", every_model)
def test_lower(model: Subject) -> Judgement:
    """Right answers have a lower α than wrong ones."""
    problems = as_in_paper(model.run("problems"))
    response = correctness.separation(problems, correctness.phase_features(problems)["response"])
    judgement = rules.direction(correctness.separation(problems, problems.alpha), -1)
    printed = f"{GAPS[model.name]:+.3f}" if model.name in GAPS else ""
    return judgement.beside(printed, {"in the response phase": with_interval(response)})


@finding.claim("capability", "measured", all_models)
def test_capability(models: Group) -> Judgement:
    """Across models, the best AUC rises with accuracy."""
    runs = [run for run in models.runs("problems", least=3).values() if not as_in_paper(run).obstacle]
    areas = [correctness.by_phase(run).best.estimate.value for run in runs]
    return rules.direction(line([as_in_paper(run).labels.mean() for run in runs], areas, "models").slope, +1)


@finding.claim("ood", "measured", transferring, replicates=OOD)
def test_ood(model: Subject) -> Judgement:
    """Fitted on the 200 problems, the predictor beats chance on 40 of other kinds."""
    run, unseen = model.run("problems"), model.run("ood")
    details = {
        name: with_interval(correctness.transfer(run, unseen, name)) for name in ("direct", "stepwise")
    }
    details["best phase, cross-validated on the 40"] = correctness.by_phase(unseen, 0).best.estimate.value
    judgement = rules.direction(correctness.transfer(run, unseen), +1, null=CHANCE)
    return judgement.beside(OOD.get(model.name, {}).get("auc", ""), details | outcomes(unseen))


@finding.claim("ood_size", "measured", each_model("ood", where=lambda model: model.name in OOD))
def test_ood_size(model: Subject) -> Judgement:
    """The out-of-distribution AUC is within 0.10 of the printed one."""
    printed, area = OOD[model.name]["auc"], correctness.transfer(model.run("problems"), model.run("ood"))
    # For Qwen2.5-3B the paper itself reports no better than chance, so there is no effect to insist on.
    null = CHANCE if printed > CHANCE else None
    return rules.number(area, printed - OOD_BAND, printed + OOD_BAND, null).beside(printed)


@finding.claim("gain", "controlled", every_model, lead=True, quantity="AUC gained")
def test_gain(model: Subject) -> Judgement:
    """Before the answer, α adds AUC to a model of task type, lengths and log-probability."""
    problems = before_answer(model.run("problems"))
    alone = {"α": problems.alpha, "the baseline": np.hstack(list(baselines(problems).values()))}
    details = {f"AUC of {name}": with_interval(held_out_auc(problems, x)) for name, x in alone.items()}
    return permuted.above(over_baseline(problems, problems.alpha)).beside(details=details)
