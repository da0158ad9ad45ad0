"""Geometry of Thought, finding 1: reasoning lowers α. Δα is α in reasoning less α in factual recall."""

from spectral.analysis.estimate import Estimate
from spectral.findings.phase.compression import BY_THE_PAPER, OURS, adjusted, delta
from spectral.findings.phase.task_types import by_task, level
from spectral.harness import rules
from spectral.harness.answers import Answer, Rows, Standing, standing
from spectral.harness.claim import Finding
from spectral.harness.pools import FIRST_MODELS, each_model_and_all
from spectral.harness.rules import SMALLEST_EFFECT, Judgement, Verdict
from spectral.harness.subjects import Group, Subject, each_model, printed_for
from spectral.harness.wording import with_interval, with_range, would_decide
from spectral.models.registry import PAPER_MODELS
from spectral.printed import paper, recompute

PAPER = paper("geometry")
TABLE2, TABLE7, STATED = PAPER["table2"], PAPER["table7"], PAPER["compression"]
DELTA = "α in reasoning less α in recall"

finding = Finding(
    "compression",
    "Reasoning lowers α",
    section="Geometry of Thought §4.1",
    printed="α is significantly lower in reasoning than in factual recall in 9 of 11 models",
    order=1,
    headline=True,
    replicates=PAPER_MODELS,
    seen=FIRST_MODELS,
)


def said_to_fall(model: Subject) -> bool:
    """As in Table 2. Elsewhere it is "universal" (§5.1), but for the instruct model of a pair (§4.2)."""
    if model.name in TABLE2:
        return bool(TABLE2[model.name]["delta"] < 0)
    return not (model.spec and model.spec.base)


tabled = each_model("phase", where=lambda model: model.name in TABLE2)
OWN = "own responses, as in the paper"


@finding.claim(
    "sign", "measured", each_model_and_all("phase", said_to_fall), lead=True, quantity=DELTA, series=OWN
)
def test_sign(models: Group) -> Judgement:
    """On a model's own responses, reasoning has a lower α than recall."""
    return rules.direction(delta(models.each("phase"), BY_THE_PAPER), -1)


@finding.claim(
    "exception",
    "measured",
    each_model("phase", lambda model: not said_to_fall(model)),
    quantity=DELTA,
    series=OWN,
)
def test_exception(model: Subject) -> Judgement:
    """In the instruct model of a pair, reasoning has a higher α than recall."""
    # Phi-3.5's printed effect is below the usual smallest one, and finding it again must not refute it.
    smallest = min(SMALLEST_EFFECT, TABLE2.get(model.name, {}).get("delta", SMALLEST_EFFECT))
    return rules.direction(delta([model.run("phase")], BY_THE_PAPER), +1, smallest)


@finding.claim("reasoning", "measured", tabled, quantity="α in reasoning")
def test_reasoning_level(model: Subject) -> Judgement:
    """α in reasoning is the one printed in Table 7."""
    run = model.run("phase")
    return rules.size(level(run, by_task([run], BY_THE_PAPER), "reasoning"), TABLE7[model.name]["reasoning"])


@finding.claim("factual", "measured", tabled, quantity="α in recall")
def test_factual_level(model: Subject) -> Judgement:
    """α in recall is the one printed in Table 7."""
    run = model.run("phase")
    return rules.size(level(run, by_task([run], BY_THE_PAPER), "factual"), TABLE7[model.name]["factual"])


@finding.claim("size", "measured", tabled, quantity=DELTA)
def test_size(model: Subject) -> Judgement:
    """Δα, which is α in reasoning less α in recall, is the one printed in Table 2."""
    return rules.size(delta([model.run("phase")], BY_THE_PAPER), TABLE2[model.name]["delta"])


@finding.claim("response_size", "measured", tabled, quantity="the same, on the response alone")
def test_response_size(model: Subject) -> Judgement:
    """On the response alone, Δα is the one printed in Table 2."""
    return rules.size(
        delta([model.run("phase")], "paper_alpha.response"), TABLE2[model.name]["response_delta"]
    )


@finding.claim(
    "fixed_texts",
    "controlled",
    each_model_and_all("texts"),
    lead=True,
    quantity=DELTA,
    series="fixed texts, controlled",
)
def test_fixed_texts(models: Group) -> Judgement:
    """On fixed texts, reasoning has a lower α at equal length, repetition and α of the untrained twin."""
    texts, twins = models.each("texts"), models.twins("texts")
    alpha = by_task(texts, OURS)
    steps = {"nothing held equal": delta(texts, OURS), "equal length and repetition": adjusted(texts, alpha)}
    judgement = rules.direction(adjusted(texts, alpha, by_task(twins, OURS)), -1)
    return judgement.beside(details={name: with_interval(step) for name, step in steps.items()})


def columns_differ(row: dict[str, float]) -> Estimate:
    """A printed row's reasoning α less its factual α."""
    return recompute(lambda alpha: alpha[0] - alpha[1], [row["reasoning"], row["factual"]])


@finding.claim("count", "paper", printed_for("table2"))
def test_printed_count(_: Subject) -> Judgement:
    """Nine of the eleven models have a significantly lower α in reasoning."""
    significant = [
        row for row in TABLE2.values() if row.get("p", row.get("p_below")) < STATED["significance"]
    ]
    lower = sum(row["delta"] < 0 for row in significant)
    reason = f"Table 2 has {len(significant)} significant differences, of which {lower} are lower"
    return rules.statement(lower == STATED["significant"], reason, lower, len(TABLE2), "models")


@finding.claim("table2", "paper", printed_for(*TABLE2))
def test_table2_columns(model: Subject) -> Judgement:
    """Table 2's reasoning α less its factual α is the difference that it prints."""
    difference = columns_differ(TABLE2[model.key])
    judgement = rules.arithmetic(difference, TABLE2[model.key]["delta"])
    is_shift = rules.arithmetic(difference, TABLE7[model.key]["shift"]).verdict == Verdict.SUPPORTED
    if is_shift and judgement.verdict == Verdict.REFUTED:
        return judgement.because(
            "the columns differ by Table 7's shift, so they seem to be response and prompt α"
        )
    return judgement


@finding.claim("table7", "paper", printed_for(*TABLE7))
def test_table7_columns(model: Subject) -> Judgement:
    """Table 7's reasoning α less its factual α is the difference that it prints."""
    return rules.arithmetic(columns_differ(TABLE7[model.key]), TABLE7[model.key]["delta"])


def answer(rows: Rows) -> Answer:
    """Decided on the fixed texts."""
    exception = rows.optional("exception", "measured") if not rows.optional("sign", "measured") else None
    own = rows.deciding("exception" if exception else "sign", "measured")
    fixed = rows.deciding("fixed_texts", "controlled")
    verdict = standing(rules.direction(own.as_estimate, -1).verdict, fixed.verdict)
    opening = {
        Standing.EXPLAINED: "α is lower in reasoning, but the text accounts for that.",
        Standing.REFUTED: "Not in what it writes, nor does the paper say so of instruct models."
        if exception
        else "Not by any useful amount.",
    }.get(verdict, "")
    tuned = [] if exception else rows.each("exception", "measured")
    opposite = sum(row.verdict == Verdict.SUPPORTED for row in tuned)
    whose = "base models'" if tuned else "a model's"
    ending = "Subject matter is not held equal." if verdict == Standing.SUPPORTED else ""
    if verdict == Standing.INCONCLUSIVE:
        ending = would_decide(fixed if fixed.verdict == Verdict.INCONCLUSIVE else own, SMALLEST_EFFECT)
    return Answer.of(
        verdict,
        opening,
        f"On {whose} own responses, reasoning moves α by {with_range(own, 3)}"
        + (f"; {opposite} of {len(tuned)} instruct models go the other way." if opposite else "."),
        f"On fixed texts it moves α by {with_range(fixed, 3)}, beyond what length, repetition and an "
        "untrained model explain.",
        ending,
    )
