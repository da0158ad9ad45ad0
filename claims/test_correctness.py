"""Geometry of Thought, finding 7: α tells a right answer from a wrong one, before it is given."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, wraps
from itertools import pairwise

import numpy as np

from spectral.analysis.estimate import Estimate
from spectral.findings.answers import correctness
from spectral.findings.answers.features import NAMES
from spectral.findings.answers.problems import before_answer, cross_validated_gain, over_baseline
from spectral.findings.answers.signals import against_rivals
from spectral.harness import rules
from spectral.harness.answers import Answer, Rows, Standing, standing
from spectral.harness.choices import why_undecided
from spectral.harness.claim import Finding
from spectral.harness.pools import FIRST_MODELS, pool_of
from spectral.harness.rules import SMALLEST_EFFECT, Judgement, Verdict
from spectral.harness.subjects import Group, Subject, each_model, printed_for
from spectral.harness.wording import name_of, number, with_range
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
SMALLEST_CORRELATION = 0.1
AUC, RIGHT, RARER = "AUC of α for a right answer", "right answers", "answers of the rarer kind"
PLAIN = "by plain cross-validation"
RIVALS = {"length": "length", "repetition": "repetition", "logprob": "confidence", "probe": "a linear probe"}
COMPARED = (
    "The paper's protocol reads the whole response. In the later columns each signal sees only the tokens "
    "before the answer. The last two are what α adds to task type, length, repetition and confidence (the "
    "model's log-probability) together: with unlimited problems, which is never negative, and as a "
    "difference of cross-validated AUCs on these. Models that only guess are left out."
)

finding = Finding(
    "correctness",
    "α predicts whether an answer is right",
    section="Geometry of Thought §4.7",
    printed="an AUC of 1.000 on Qwen2.5-7B, and of 0.893 on average over six models",
    order=7,
    headline=True,
    replicates=tuple(TABLE4),
    seen=(*FIRST_MODELS, "smolit1p7b", "gpt2small"),
    figures="spectral.report.figures.rivals",
)
every_model = each_model("problems")


def unless_it_guesses(judge: Callable[[Subject], Judgement]) -> Callable[[Subject], Judgement]:
    """A model whose right answers may all be guesses cannot speak to this finding, and is left out."""

    @wraps(judge)
    def guarded(model: Subject) -> Judgement:
        guessing = correctness.why_guessing(model.run("problems"))
        return rules.inconclusive(Estimate(math.nan), guessing) if guessing else judge(model)

    return guarded


@finding.claim("auc", "measured", every_model, lead=True, quantity=AUC)
@unless_it_guesses
def test_auc(model: Subject) -> Judgement:
    """α of the best of four groups of layers tells right from wrong answers better than chance."""
    phases = correctness.by_phase(model.run("problems"))
    return rules.above(phases.best, CHANCE).beside(details={"best layers": phases.name})


@finding.claim(
    "size", "measured", each_model("problems", where=lambda model: model.name in SCORED), quantity=AUC
)
@unless_it_guesses
def test_size(model: Subject) -> Judgement:
    """That AUC is within 0.05 of the printed one."""
    printed, best = SCORED[model.name]["auc"], correctness.by_phase(model.run("problems")).best
    return rules.number(best.estimate, printed - BAND, min(printed + BAND, 1), CHANCE).beside(printed)


@finding.claim(
    "ood_size",
    "measured",
    each_model("ood", where=lambda model: model.name in OOD),
    quantity="the same, on problems of other kinds",
)
@unless_it_guesses
def test_ood_size(model: Subject) -> Judgement:
    """Fitted on the 200 problems, the predictor has the printed AUC on 40 of other kinds, to within 0.10."""
    printed, area = OOD[model.name]["auc"], correctness.transfer(model.run("problems"), model.run("ood"))
    # For Qwen2.5-3B the paper itself reports no better than chance, so there is no effect to insist on.
    null = CHANCE if printed > CHANCE else None
    return rules.number(area, printed - OOD_BAND, printed + OOD_BAND, null).beside(printed)


@finding.claim(
    "gain",
    "controlled",
    every_model,
    lead=True,
    quantity="AUC added to task type, length, repetition and confidence",
)
@unless_it_guesses
def test_gain(model: Subject) -> Judgement:
    """Before the answer, α adds AUC to a model of task type, length, repetition and log-probability."""
    problems = before_answer(model.run("problems"))
    details: dict[str, float | str] = {RIGHT: float(problems.labels.sum()), RARER: float(problems.rarer)}
    if not problems.obstacle:
        details[PLAIN] = with_range(cross_validated_gain(problems, problems.alpha), 3)
    return rules.above(over_baseline(problems, problems.alpha)).beside(details=details)


@finding.claim("rivals", "controlled", every_model, quantity="AUC of α less a rival's")
@unless_it_guesses
def test_rivals(model: Subject) -> Judgement:
    """Before the answer, α has a higher AUC than length, repetition, log-probability or a probe."""
    problems = before_answer(model.run("problems"))
    if problems.obstacle:
        return rules.inconclusive(problems.obstacle)
    areas, leads = against_rivals(problems)
    strongest_first = sorted(leads, key=lambda key: leads[key].value)
    judgement = rules.all_of(
        {f"α less {NAMES[key]}": rules.direction(leads[key], +1) for key in strongest_first}
    )
    details: dict[str, float | str] = {f"α less {NAMES[key]}": with_range(leads[key]) for key in leads}
    return judgement.beside(details=details | {f"AUC of {NAMES[key]}": areas[key].value for key in areas})


@finding.claim("lower", "controlled", pool_of("problems"), quantity="correlation of α with a right answer")
def test_lower(models: Group) -> Judgement:
    """Over the models that beat guessing, right answers have a lower α in late layers, other things equal."""
    runs = [run for run in models.runs("problems", least=2).values() if not correctness.why_guessing(run)]
    return rules.direction(correctness.pooled_correlation(runs), -1, SMALLEST_CORRELATION)


@finding.claim("mean", "paper", printed_for("table4"))
def test_printed_mean(_: Subject) -> Judgement:
    """Table 4's AUCs average 0.893, with 0.5 entered for a model that got nothing right."""
    return rules.arithmetic(recompute(np.mean, [row["auc"] for row in TABLE4.values()]), PAPER["mean_auc"])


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
    return rules.statement(not falls, reason, falls, len(ordered), "models")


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


def answer(rows: Rows) -> Answer:
    """Decided on the gain, in the run that has the most answers of its rarer kind, right or wrong."""
    every = Rows(rows.all)
    every.deciding("gain", "controlled")
    able = [row for row in every.each("gain", "controlled") if row.interval]
    able.sort(key=lambda row: -row.detail(RARER))
    own = rows.on(able[0].subject)
    area, gain = own.deciding("auc", "measured"), own.deciding("gain", "controlled")
    verdict = standing(area.verdict, gain.verdict)
    opening = {
        Standing.SUPPORTED: "It does, beyond simpler signs.",
        Standing.EXPLAINED: "It does, but simpler signs do as much.",
        Standing.REFUTED: "Not by any useful amount.",
    }.get(verdict, "")
    others = sum(row.verdict == Verdict.SUPPORTED for row in able[1:])
    ending = ""
    if verdict == Standing.INCONCLUSIVE:
        ending = why_undecided(area, gain, SMALLEST_EFFECT)
    elif others and verdict != Standing.SUPPORTED:
        ending = f"It adds some in {others} of {len(able) - 1} other runs."
    rivals = own.optional("rivals", "controlled")
    alone = rivals.detail("AUC of α") if rivals else area.estimate
    found = Answer.of(
        verdict,
        opening,
        f"α has an AUC of {number(alone, signed=False)} (chance is 0.5; the paper prints up to 1.0).",
        f"To length, repetition and confidence it adds {with_range(gain, signed=False)}.",
        ending,
    )
    return replace(found, table=[compared(every.on(row.subject)) for row in able], caption=COMPARED)


def compared(rows: Rows) -> dict[str, str]:
    """One run's line of the table."""
    gain, rivals = rows.deciding("gain", "controlled"), rows.optional("rivals", "controlled")
    line = {"Run": name_of(gain.subject), "Right": f"{gain.detail(RIGHT):.0f} of {gain.n}"}
    if area := rows.optional("auc", "measured"):
        line["AUC of α, by the paper's protocol"] = number(area.estimate, signed=False)
    for key, name in ({"alpha": "α"} | RIVALS).items():
        if rivals and not math.isnan(value := rivals.detail(f"AUC of {NAMES[key]}")):
            line[f"Of {name}"] = number(value, signed=False)
    return line | {
        "α adds": with_range(gain, 3, signed=False),
        PLAIN.capitalize(): str(gain.details.get(PLAIN, "")),
    }
