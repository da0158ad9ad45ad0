"""Geometry of Thought, finding 2: instruction tuning reverses the sign of Δα, reasoning less recall."""

from spectral.analysis.estimate import Estimate
from spectral.evidence.format import Run
from spectral.findings.phase.compression import BY_THE_PAPER, OURS, adjusted, delta
from spectral.findings.phase.task_types import by_task, reasoning_less_recall
from spectral.harness import rules
from spectral.harness.answers import Answer, Rows, Standing, standing
from spectral.harness.claim import Finding
from spectral.harness.pools import FIRST_MODELS, each_pair_and_all
from spectral.harness.rules import SMALLEST_EFFECT, Judgement, Verdict
from spectral.harness.subjects import Catalog, Group, Subject, each_pair, printed_for
from spectral.harness.wording import number, with_interval, with_range, would_decide
from spectral.printed import paper

PAPER = paper("geometry")
TABLE2, TABLE7 = PAPER["table2"], PAPER["table7"]
QWEN, PHI = "qwen3b+qwenit3b", "phi2+phi3p5"
RISE = "rise, with tuning, in α of reasoning less recall"

finding = Finding(
    "reversal",
    "Instruction tuning reverses that",
    section="Geometry of Thought §4.2",
    printed="tuning moves α in reasoning less α in recall from −0.318 to +0.121 in Qwen2.5-3B",
    order=2,
    headline=True,
    replicates=(QWEN, PHI),
    seen=FIRST_MODELS,
)


def printed_pairs(catalog: Catalog) -> list[Group]:
    """The paper's own."""
    return [pair for pair in each_pair(catalog) if pair.key in (QWEN, PHI)]


def halves(pairs: Group, suite: str) -> tuple[list[Run], list[Run]]:
    """The base models' runs, and their fine-tunes'."""
    found = pairs.runs(suite)
    runs = [found[model] for model in pairs.members]
    return runs[::2], runs[1::2]


def rise(base: list[Run], tuned: list[Run], name: str) -> Estimate:
    """The fine-tunes' Δα less the base models', paired by task."""
    return reasoning_less_recall(base[0], by_task(tuned, name) - by_task(base, name))


@finding.claim(
    "rise", "measured", each_pair_and_all, lead=True, quantity=RISE, series="own responses, as in the paper"
)
def test_rise(pairs: Group) -> Judgement:
    """On their own responses, Δα (α in reasoning less α in recall) is higher in the instruct model."""
    base, tuned = halves(pairs, "phase")
    details = {"base Δα": delta(base, BY_THE_PAPER).value, "instruct Δα": delta(tuned, BY_THE_PAPER).value}
    return rules.direction(rise(base, tuned, BY_THE_PAPER), +1).beside(details=details)


@finding.claim("size", "measured", printed_pairs, quantity=RISE)
def test_size(pair: Group) -> Judgement:
    """Δα rises by as much as it does in Table 2."""
    base, tuned = (TABLE2[model.name]["delta"] for model in pair.members)
    return rules.size(rise(*halves(pair, "phase"), BY_THE_PAPER), round(tuned - base, 3))


@finding.claim(
    "same_text_rise",
    "controlled",
    each_pair_and_all,
    lead=True,
    quantity=RISE,
    series="the same texts, controlled",
)
def test_rise_on_the_same_text(pairs: Group) -> Judgement:
    """Δα is higher in the instruct model when both read the same texts, at equal length and repetition."""
    base, tuned = halves(pairs, "texts")
    judgement = rules.direction(adjusted(base, by_task(tuned, OURS) - by_task(base, OURS)), +1)
    return judgement.beside(details={"nothing held equal": with_interval(rise(base, tuned, OURS))})


@finding.claim("table7", "paper", printed_for("qwenit1p5b", "qwenit3b"))
def test_table7_columns(model: Subject) -> Judgement:
    """By Table 7's own α columns, Qwen's instruct models have a higher α in reasoning."""
    reasoning, factual = TABLE7[model.key]["reasoning"], TABLE7[model.key]["factual"]
    reason = f"they are {reasoning} for reasoning and {factual} for recall"
    judgement = rules.statement(reasoning > factual, reason, reasoning - factual)
    if (reasoning, factual) == (TABLE2[model.key]["reasoning"], TABLE2[model.key]["factual"]):
        reason = "the row repeats Table 2's columns, which differ by the prompt-to-response shift"
        return rules.inconclusive(judgement.estimate, reason)
    return judgement


def answer(rows: Rows) -> Answer:
    """Decided on the same texts."""
    own, same = rows.deciding("rise", "measured"), rows.deciding("same_text_rise", "controlled")
    base, tuned = own.detail("base Δα"), own.detail("instruct Δα")
    verdict = standing(own.verdict, same.verdict)
    if verdict == Standing.SUPPORTED and not base < 0 < tuned:
        verdict, opening = Standing.INCONCLUSIVE, "Tuning raises the gap, but does not flip its sign."
    else:
        opening = {
            Standing.SUPPORTED: "It does, even on the same text.",
            Standing.EXPLAINED: "Tuning changes what a model writes, and hardly how it reads.",
            Standing.REFUTED: "It does not." if own.verdict == Verdict.REFUTED else "Not reliably.",
        }.get(verdict, "")
    undecided = next((row for row in (same, own) if row.verdict == Verdict.INCONCLUSIVE), None)
    return Answer.of(
        verdict,
        opening,
        "On their own responses, tuning takes the gap in α between reasoning and recall from "
        f"{number(base)} to {number(tuned)}, a change of {with_range(own)}.",
        f"On the same texts, it moves by {with_range(same, 3)}.",
        would_decide(undecided, SMALLEST_EFFECT) if undecided and verdict == Standing.INCONCLUSIVE else "",
    )
