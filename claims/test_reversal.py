"""Finding 2: instruction tuning reverses the sign of Δα. A pair is a base model, then its fine-tune."""

from collections.abc import Callable

from spectral.findings.phase.reversal import Reversal, early_rise, matched_reversal, reversal
from spectral.harness import rules
from spectral.harness.claim import Finding
from spectral.harness.rules import Judgement
from spectral.harness.subjects import Group, Scope, Subject, each_pair, printed_for
from spectral.printed import paper, recompute

PAPER = paper("geometry")
TABLE2, TABLE7, STATED = PAPER["table2"], PAPER["table7"], PAPER["reversal"]
QWEN, PHI = "qwen3b+qwenit3b", "phi2+phi3p5"

finding = Finding(
    "reversal",
    "Instruction tuning reverses it",
    section="G §4.2, App. C.3",
    printed="Δα goes from −0.318 to +0.121 in Qwen2.5-3B",
    order=2,
    headline=True,
    replicates=(QWEN, PHI),
)


def stems(pair: Group) -> str:
    return "+".join(model.name for model in pair.members)


def pairs(suite: str = "phase", where: Callable[[str], bool] = lambda key: True) -> Scope:
    def applies(pair: Group) -> bool:
        return where(stems(pair)) and all(model.offers(suite) for model in pair.members)

    return lambda catalog: filter(applies, each_pair(catalog))


def said_to_flip(key: str) -> bool:
    """The Phi pair is said only to move toward zero."""
    return key != PHI


def printed_deltas(key: str) -> list[float]:
    return [TABLE2[model]["delta"] for model in key.split("+")]


def flips(found: Reversal) -> Judgement:
    parts = {"base Δα": rules.direction(found.base, -1), "instruct Δα": rules.direction(found.tuned, +1)}
    return rules.all_of(parts).beside("base < 0 < instruct", found.details)


def rises(found: Reversal) -> Judgement:
    return rules.direction(found.rise, sign=+1).beside(details=found.details)


@finding.claim("flip", "paper", printed_for(QWEN), lead=True)
def test_printed_flip(pair: Subject) -> Judgement:
    """The printed Δα is negative for Qwen2.5-3B and positive for its instruct model."""
    base, tuned = printed_deltas(pair.key)
    return rules.statement(base < 0 < tuned, f"Table 2 has {base} and {tuned}")


@finding.claim("size", "paper", printed_for(QWEN))
def test_printed_size(pair: Subject) -> Judgement:
    """The reversal's magnitude is the difference of the two printed Δα."""
    rise = recompute(lambda delta: delta[1] - delta[0], printed_deltas(pair.key))
    return rules.arithmetic(rise, STATED["magnitude"]["qwenit3b"])


@finding.claim("toward_zero", "paper", printed_for(PHI))
def test_printed_move_toward_zero(pair: Subject) -> Judgement:
    """The printed Δα of the Phi pair rises toward zero."""
    base, tuned = printed_deltas(pair.key)
    return rules.statement(abs(tuned) < -base, f"Table 2 has {base} and {tuned}")


@finding.claim("table7", "paper", printed_for("qwenit1p5b", "qwenit3b"))
def test_table7_columns(model: Subject) -> Judgement:
    """By Table 7's own α columns, Qwen's instruct models have a higher α in reasoning."""
    reasoning, factual = TABLE7[model.key]["reasoning"], TABLE7[model.key]["factual"]
    judgement = rules.statement(
        reasoning > factual,
        f"they are {reasoning} for reasoning and {factual} for recall",
        reasoning - factual,
    )
    if (reasoning, factual) == (TABLE2[model.key]["reasoning"], TABLE2[model.key]["factual"]):
        reason = "the row repeats Table 2's columns, which differ by the prompt-to-response shift"
        judgement = rules.inconclusive(judgement.estimate, reason)
    return judgement.beside(TABLE7[model.key]["delta"])


@finding.claim("flip", "measured", pairs(where=said_to_flip), lead=True)
def test_flip(pair: Group) -> Judgement:
    """Δα is negative in the base model and positive in its instruct model."""
    return flips(reversal(*pair.runs("phase").values()))


@finding.claim("rise", "measured", pairs())
def test_rise(pair: Group) -> Judgement:
    """Δα is higher in the instruct model than in its base model."""
    return rises(reversal(*pair.runs("phase").values()))


@finding.claim("size", "measured", pairs(where=lambda key: key in (QWEN, PHI)))
def test_size(pair: Group) -> Judgement:
    """Δα rises by as much as it does in Table 2."""
    base, tuned = printed_deltas(stems(pair))
    return rules.size(reversal(*pair.runs("phase").values()).rise, round(tuned - base, 3))


@finding.claim("early", "measured", pairs())
def test_strongest_in_early_layers(pair: Group) -> Judgement:
    """Δα rises in the first 60% of the layers, and by more than in the rest."""
    rise, excess = early_rise(*pair.runs("phase").values())
    return rules.all_of(
        {"early less late rise": rules.direction(excess, +1), "early rise": rules.direction(rise, +1)}
    )


@finding.claim("flip", "controlled", pairs(where=said_to_flip), lead=True)
def test_flip_controlled(pair: Group) -> Judgement:
    """At equal token counts, Δα is negative in the base model and positive in its instruct model."""
    return flips(matched_reversal(*pair.runs("phase").values()))


@finding.claim("rise", "controlled", pairs())
def test_rise_controlled(pair: Group) -> Judgement:
    """At equal token counts, Δα is higher in the instruct model than in its base model."""
    return rises(matched_reversal(*pair.runs("phase").values()))


@finding.claim("same_text_flip", "controlled", pairs("texts", where=said_to_flip), lead=True)
def test_flip_on_the_same_text(pair: Group) -> Judgement:
    """The sign flips when both models read the same text in the same format, at equal token counts."""
    return flips(matched_reversal(*pair.runs("texts").values()))


@finding.claim("same_text_rise", "controlled", pairs("texts"))
def test_rise_on_the_same_text(pair: Group) -> Judgement:
    """Δα is higher in the instruct model when both models read the same text in the same format."""
    return rises(reversal(*pair.runs("texts").values()))
