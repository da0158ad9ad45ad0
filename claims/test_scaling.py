"""Geometry of Thought, finding 4: within a family, Δα (reasoning less recall) falls with the log of size."""

import math
from collections.abc import Callable, Mapping

from spectral.analysis.estimate import Estimate, Line
from spectral.evidence.format import Run
from spectral.findings.phase.compression import BY_THE_PAPER, OURS, adjusted, delta
from spectral.findings.phase.scaling import size_line, slopes
from spectral.findings.phase.task_types import by_task, reasoning_less_recall
from spectral.harness import rules
from spectral.harness.answers import Answer, Rows, Standing, standing
from spectral.harness.claim import Finding
from spectral.harness.pools import FIRST_MODELS
from spectral.harness.row import Row
from spectral.harness.rules import Judgement, Verdict
from spectral.harness.subjects import Catalog, Group, Subject, each_ladder, printed_for
from spectral.harness.wording import number, with_interval, with_range, would_decide
from spectral.models.registry import MODELS
from spectral.printed import paper, recompute
from spectral.text import listed

PAPER = paper("geometry")
TABLE1, TABLE2, TABLE7, STATED = PAPER["table1"], PAPER["table2"], PAPER["table7"], PAPER["scaling"]
BASES = [key for key, row in TABLE1.items() if (row["family"], row["type"]) == ("Qwen", "Base")]
QWEN = "qwen0p5b+qwen1p5b+qwen3b+qwen7b"
SMALLEST_SLOPE = rules.SMALLEST_EFFECT / math.log(10)
"""The smallest effect of interest in α, over a tenfold size."""
MARGIN = 0.04
SLOPE = "slope, on log size, of α in reasoning less recall"
LARGEST = "Δα of the largest model"

finding = Finding(
    "scaling",
    "Reasoning lowers α more in larger models",
    section="Geometry of Thought §4.4",
    printed="α in reasoning less α in recall has a slope of −0.074 on log size, over four Qwen models",
    order=4,
    headline=True,
    replicates=(QWEN,),
    seen=FIRST_MODELS,
)


def qwen_ladder(catalog: Catalog) -> list[Group]:
    """The paper's own."""
    return [family for family in each_ladder(catalog) if family.key == QWEN]


def by_key(family: Group, suite: str) -> dict[str, Run]:
    """The family's runs, smallest first."""
    return {model.name: run for model, run in family.runs(suite).items()}


@finding.claim(
    "slope", "measured", each_ladder, lead=True, quantity=SLOPE, series="own responses, as in the paper"
)
def test_slope(family: Group) -> Judgement:
    """On their own responses, the larger base models have a lower Δα (α in reasoning less α in recall)."""
    runs = by_key(family, "phase")
    slope = reasoning_less_recall(next(iter(runs.values())), slopes(runs, BY_THE_PAPER))
    details = {f"Δα of {MODELS[key].name}": delta([run], BY_THE_PAPER).value for key, run in runs.items()}
    return rules.direction(slope, -1, SMALLEST_SLOPE).beside(details=details)


@finding.claim("size", "measured", qwen_ladder, quantity=SLOPE)
def test_size(family: Group) -> Judgement:
    """The slope of Δα on ln N is the printed one."""
    line = size_line({key: delta([run], BY_THE_PAPER).value for key, run in by_key(family, "phase").items()})
    return rules.number(line.slope, STATED["slope"] - MARGIN, STATED["slope"] + MARGIN).beside(
        STATED["slope"]
    )


@finding.claim(
    "fixed_texts", "controlled", each_ladder, lead=True, quantity=SLOPE, series="fixed texts, controlled"
)
def test_fixed_texts(family: Group) -> Judgement:
    """On fixed texts, at equal length and repetition, Δα falls with size, and ends below zero."""
    runs = by_key(family, "texts")
    texts, by_text = list(runs.values()), slopes(runs, OURS)
    largest = adjusted(texts, by_task(texts[-1:], OURS))
    details = {
        LARGEST: with_interval(largest),
        "slope, nothing held equal": with_interval(reasoning_less_recall(texts[0], by_text)),
    }
    judgement = rules.direction(adjusted(texts, by_text), -1, SMALLEST_SLOPE)
    if judgement.verdict == Verdict.SUPPORTED and not largest.high < 0:
        # A positive Δα that shrinks has a negative slope too, and is no larger fall.
        verdict = Verdict.REFUTED if largest.low > 0 else Verdict.INCONCLUSIVE
        judgement = Judgement(verdict, judgement.estimate, "Δα falls, but is not shown to end below zero")
    return judgement.beside(details=details)


def refitted(part: Callable[[Line], float], deltas: Mapping[str, float]) -> Estimate:
    """Part of the line through printed Δα, with the range that their rounding allows."""
    return recompute(lambda y: part(size_line(dict(zip(deltas, y, strict=True)))), list(deltas.values()))


@finding.claim("models", "paper", printed_for("table1"))
def test_printed_models(_: Subject) -> Judgement:
    """The scaling law is fitted on four Qwen base models."""
    instruct = TABLE7["qwenit1p5b"]
    deltas = {key: TABLE2[key]["delta"] for key in BASES} | {
        "qwenit1p5b": instruct["reasoning"] - instruct["factual"]
    }
    reason = f"Table 1 has {len(BASES)}"
    if (
        rules.arithmetic(refitted(lambda line: line.slope.value, deltas), STATED["slope"]).verdict
        == Verdict.SUPPORTED
    ):
        reason += (
            "; the printed slope follows once the 1.5B instruct model is added, at the gap between its "
            "Table 7 columns"
        )
    return rules.statement(len(BASES) == STATED["models"], reason, len(BASES))


@finding.claim("three_points", "paper", printed_for("table2"))
def test_printed_three_points(_: Subject) -> Judgement:
    """The line through the three Qwen base models has R² = 0.99."""
    deltas = {key: TABLE2[key]["delta"] for key in BASES}
    return rules.arithmetic(refitted(lambda line: line.r2, deltas), STATED["three_point_r2"])


def family_of(row: Row) -> str:
    """Such as `3 Pythia models`."""
    return f"{len(row.members)} {MODELS[row.members[0].name].family} models"


def answer(rows: Rows) -> Answer:
    """Decided on the fixed texts, for each family. The finding needs them all to agree."""
    rows.deciding("slope", "measured")
    first = rows.deciding("fixed_texts", "controlled")
    own = {row.subject: row for row in rows.each("slope", "measured")}
    # A family counts once, by its longest ladder.
    ladders = sorted(rows.each("fixed_texts", "controlled"), key=lambda row: len(row.members))
    fixed = list(
        {
            MODELS[row.members[0].name].family: row for row in ladders if row.interval and row.subject in own
        }.values()
    )
    verdicts = {standing(own[row.subject].verdict, row.verdict) for row in fixed}
    if len(verdicts) == 1:
        (verdict,) = verdicts
    else:
        absent = verdicts == {Standing.EXPLAINED, Standing.REFUTED}
        verdict = Standing.REFUTED if absent else Standing.INCONCLUSIVE
    opening = {
        Standing.SUPPORTED: "It does.",
        Standing.EXPLAINED: "It looks so on their own responses, but the text accounts for that.",
        Standing.REFUTED: "Not at these sizes.",
    }.get(verdict, "")
    undecided = [
        row for row in (*fixed, *own.values()) if row.verdict == Verdict.INCONCLUSIVE and row.interval
    ]
    slopes_found = [f"{with_range(row, 3)} over {family_of(row)}" for row in fixed or [first]]
    if len(slopes_found) > 2:
        slopes_found = [number(row.estimate, 3) for row in fixed]
    ending = f"The paper prints {number(STATED['slope'], 3)}."
    if verdict == Standing.INCONCLUSIVE:
        ending = would_decide(undecided[0], SMALLEST_SLOPE) if undecided else "The families disagree."
    return Answer.of(
        verdict,
        opening,
        "On fixed texts, at equal length and repetition, the gap in α between reasoning and recall has a "
        f"slope on log size of {listed(slopes_found)}.",
        ending,
    )
