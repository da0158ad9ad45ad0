"""Finding 1: reasoning compresses the spectrum. Δα is reasoning α less factual α."""

from spectral.analysis.estimate import Estimate
from spectral.findings.phase import compression
from spectral.harness import rules
from spectral.harness.claim import Finding
from spectral.harness.rules import Judgement
from spectral.harness.subjects import Subject, each_model, printed_for
from spectral.models.registry import PAPER_MODELS
from spectral.printed import paper, recompute

PAPER = paper("geometry")
TABLE2, TABLE7, STATED = PAPER["table2"], PAPER["table7"], PAPER["compression"]

finding = Finding(
    "compression",
    "Reasoning compresses the spectrum",
    section="G §4.1, App. C.3",
    printed="Δα < 0, with p < 0.05, in 9 of 11 models",
    order=1,
    headline=True,
    replicates=PAPER_MODELS,
)
every_model = each_model("phase")
said_to_compress = each_model("phase", where=lambda model: claimed_sign(model) < 0)
said_not_to = each_model("phase", where=lambda model: claimed_sign(model) > 0)
tabled_models = each_model("phase", where=lambda model: model.name in TABLE2)


def claimed_sign(model: Subject) -> float:
    """Table 2's. Elsewhere compression is "universal" (§5.1), but for the instruct half of a pair (§4.2)."""
    if model.name in TABLE2:
        return TABLE2[model.name]["delta"]
    return +1 if model.spec and model.spec.base else -1


def signed(estimate: Estimate, model: Subject, column: str = "delta") -> Judgement:
    if model.name not in TABLE2:
        sign = claimed_sign(model)
        return rules.direction(estimate, sign).beside("above 0" if sign > 0 else "below 0")
    printed = TABLE2[model.name][column]
    # Phi-3.5's printed effect is below the usual smallest one, and finding it again must not refute it.
    return rules.direction(estimate, printed, min(rules.SMALLEST_EFFECT, abs(printed))).beside(printed)


def as_claimed(model: Subject) -> Judgement:
    run = model.run("phase")
    return signed(compression.delta(run), model).beside(details=compression.context(run))


def as_claimed_when_matched(model: Subject) -> Judgement:
    run = model.run("phase")
    return signed(compression.matched_delta(run), model).beside(details=compression.controls(run))


def significant() -> list[float]:
    rows = TABLE2.values()
    return [row["delta"] for row in rows if row.get("p", row.get("p_below")) < STATED["significance"]]


def counted(count: int, what: str) -> Judgement:
    reason = f"Table 2 has {count} of {len(TABLE2)} {what}"
    return rules.statement(count == STATED["significant"], reason, count, len(TABLE2), "models").beside(
        STATED["significant"]
    )


def columns_differ(row: dict[str, float]) -> Estimate:
    return recompute(lambda alpha: alpha[0] - alpha[1], [row["reasoning"], row["factual"]])


@finding.claim("count", "paper", printed_for("table2"), lead=True)
def test_printed_count(_: Subject) -> Judgement:
    """Nine of the eleven models have a significantly lower α in reasoning."""
    return counted(sum(delta < 0 for delta in significant()), "both significant and negative")


@finding.claim("significant", "paper", printed_for("table2"))
def test_printed_significance(_: Subject) -> Judgement:
    """Nine of the eleven models differ significantly between reasoning and recall, one way or the other."""
    return counted(len(significant()), "significant")


@finding.claim("table2", "paper", printed_for(*TABLE2))
def test_table2_columns(model: Subject) -> Judgement:
    """Table 2's reasoning α less its factual α is its Δα."""
    difference, shift = columns_differ(TABLE2[model.key]), TABLE7[model.key]["shift"]
    is_shift = rules.arithmetic(difference, shift).verdict == rules.Verdict.SUPPORTED
    return rules.arithmetic(difference, TABLE2[model.key]["delta"]).beside(
        details={
            "Table 7's prompt-to-response shift": shift,
            "equals that shift": "yes" if is_shift else "no",
        }
    )


@finding.claim("table7", "paper", printed_for(*TABLE7))
def test_table7_columns(model: Subject) -> Judgement:
    """Table 7's reasoning α less its factual α is its Δα."""
    return rules.arithmetic(columns_differ(TABLE7[model.key]), TABLE7[model.key]["delta"])


@finding.claim("sign", "measured", said_to_compress, lead=True, quantity="Δα")
def test_sign(model: Subject) -> Judgement:
    """Reasoning has a lower α than recall."""
    return as_claimed(model)


@finding.claim("exception", "measured", said_not_to)
def test_exception(model: Subject) -> Judgement:
    """In the instruct model of a pair, reasoning has a higher α than recall."""
    return as_claimed(model)


@finding.claim("size", "measured", tabled_models)
def test_size(model: Subject) -> Judgement:
    """Δα is the one printed in Table 2."""
    printed = TABLE7[model.name]
    return rules.size(compression.delta(model.run("phase")), TABLE2[model.name]["delta"]).beside(
        details={f"printed {name} α (Table 7)": printed[name] for name in ("reasoning", "factual")}
    )


@finding.claim("response_sign", "measured", tabled_models)
def test_response_sign(model: Subject) -> Judgement:
    """On the response alone, Δα has the sign printed in Table 2."""
    return signed(compression.delta(model.run("phase"), "response"), model, "response_delta")


@finding.claim("response_size", "measured", tabled_models)
def test_response_size(model: Subject) -> Judgement:
    """On the response alone, Δα is the one printed in Table 2."""
    return rules.size(compression.delta(model.run("phase"), "response"), TABLE2[model.name]["response_delta"])


@finding.claim("layers", "measured", every_model)
def test_sign_across_layers(model: Subject) -> Judgement:
    """Δα has the claimed sign in every quarter of the layers."""
    deltas = compression.delta_by_quarter(model.run("phase"))
    # The paper expects little effect in late layers, so only the wrong sign refutes it.
    return rules.all_of(
        {name: rules.direction(delta, claimed_sign(model), smallest=0) for name, delta in deltas.items()}
    )


@finding.claim("late", "measured", every_model)
def test_smaller_in_late_layers(model: Subject) -> Judgement:
    """|Δα| is larger in the first 60% of the layers than in the rest."""
    return rules.direction(compression.fading(model.run("phase")), sign=+1)


@finding.claim("sign", "controlled", said_to_compress, lead=True, quantity="Δα")
def test_sign_controlled(model: Subject) -> Judgement:
    """At equal token counts, without the first token or loops, reasoning has a lower α than recall."""
    return as_claimed_when_matched(model)


@finding.claim("exception", "controlled", said_not_to)
def test_exception_controlled(model: Subject) -> Judgement:
    """Under the same controls, reasoning has a higher α than recall in the instruct model of a pair."""
    return as_claimed_when_matched(model)


@finding.claim("response_sign", "controlled", tabled_models, quantity="Δα")
def test_response_sign_controlled(model: Subject) -> Judgement:
    """On the response alone, Δα has the printed sign at equal token counts, without loops."""
    run = model.run("phase")
    return signed(compression.matched_delta(run, "response"), model, "response_delta").beside(
        details=compression.controls(run, "response")
    )
