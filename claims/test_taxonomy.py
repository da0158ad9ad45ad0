"""Finding 3: from prompt to response α falls, stays level or rises, as the model's norm decides."""

from collections import Counter

from spectral.analysis.estimate import Estimate
from spectral.findings.phase import taxonomy
from spectral.findings.phase.taxonomy import REGIMES, regime
from spectral.harness import rules
from spectral.harness.claim import Finding
from spectral.harness.rules import Judgement
from spectral.harness.subjects import Subject, each_model, printed_for
from spectral.models.registry import PAPER_MODELS
from spectral.printed import paper, recompute

PAPER = paper("geometry")
TABLE1, TABLE7, STATED = PAPER["table1"], PAPER["table7"], PAPER["taxonomy"]
THRESHOLD = STATED["threshold"]
LISTED = {key: name for name in REGIMES for key in STATED[name]}
COMPRESSES = {"RMSNorm": False, "LayerNorm": True}

finding = Finding(
    "taxonomy",
    "The norm decides how α shifts in generation",
    section="G §4.3",
    printed="7 models expand, 1 stays level and 3 compress, by their norm",
    order=3,
    headline=True,
    replicates=PAPER_MODELS,
)
every_model = each_model("phase")
listed_models = each_model("phase", where=lambda model: model.name in LISTED)


def as_its_norm(shift: Estimate, norm: str | None) -> Judgement:
    if norm not in COMPRESSES:
        return rules.inconclusive(shift, "the model has neither RMSNorm nor LayerNorm")
    sign, side = (+1, "above") if COMPRESSES[norm] else (-1, "below")
    return rules.direction(shift, sign, smallest=0, null=THRESHOLD).beside(f"{norm}: {side} {THRESHOLD}")


def as_listed(shift: Estimate, model: Subject) -> Judgement:
    name = LISTED[model.name]
    judgement = {
        "expansion": rules.direction(shift, -1, smallest=0, null=-THRESHOLD),
        "equilibrium": rules.within(shift, -THRESHOLD, THRESHOLD),
        "compression": rules.direction(shift, +1, smallest=0, null=THRESHOLD),
    }[name]
    return judgement.beside(f"{name}, {STATED[name][model.name]}")


@finding.claim("norm", "paper", printed_for(*TABLE7), lead=True)
def test_printed_norm(model: Subject) -> Judgement:
    """By Tables 1 and 7, a model compresses if it has LayerNorm, and not if it has RMSNorm."""
    norm, shift = TABLE1[model.key]["norm"], TABLE7[model.key]["shift"]
    holds = COMPRESSES[norm] == (regime(shift) == "compression")
    return rules.statement(holds, f"it has {norm} and shows {regime(shift)}", shift)


@finding.claim("regime", "paper", printed_for(*TABLE7))
def test_printed_regime(model: Subject) -> Judgement:
    """The shift and the regime listed in §4.3 follow from Table 7."""
    name, shift = LISTED[model.key], TABLE7[model.key]["shift"]
    return rules.all_of(
        {
            "shift": rules.arithmetic(recompute(sum, [shift]), STATED[name][model.key]),
            "regime": rules.statement(regime(shift) == name, f"Table 7 gives {regime(shift)}", shift),
        }
    )


@finding.claim("split", "paper", printed_for("table7"))
def test_printed_split(_: Subject) -> Judgement:
    """Seven models expand, one stays level and three compress."""
    counts = Counter(regime(row["shift"]) for row in TABLE7.values())
    reason = "Table 7 gives " + "/".join(str(counts[name]) for name in REGIMES)
    return rules.statement(counts == STATED["counts"], reason, n=len(TABLE7), unit="models")


@finding.claim("named", "paper", printed_for("table1"))
def test_printed_norms_agree(_: Subject) -> Judgement:
    """§4.3 gives each model that it names the norm that Table 1 gives it."""
    clashes = [
        f"{key} has {TABLE1[key]['norm']} in Table 1 and {norm} in §4.3"
        for norm, keys in STATED["named"].items()
        for key in keys
        if TABLE1[key]["norm"] != norm
    ]
    return rules.statement(not clashes, "; ".join(clashes) or "they agree")


@finding.claim("norm", "measured", every_model, lead=True, quantity="shift")
def test_norm(model: Subject) -> Judgement:
    """From prompt to response, α rises by more than 0.1 with LayerNorm, and does not with RMSNorm."""
    run = model.run("phase")
    return as_its_norm(taxonomy.shift(run), run.manifest.details.get("norm")).beside(
        details=taxonomy.context(run)
    )


@finding.claim("as_printed", "measured", every_model, quantity="shift")
def test_norm_without_the_rank_rule(model: Subject) -> Judgement:
    """The same holds with the estimator as printed, which also fits the value that centring makes zero."""
    run = model.run("phase")
    return as_its_norm(taxonomy.shift_as_printed(run), run.manifest.details.get("norm"))


@finding.claim("regime", "measured", listed_models)
def test_regime(model: Subject) -> Judgement:
    """The model is in the regime listed for it."""
    return as_listed(taxonomy.shift(model.run("phase")), model)


@finding.claim("size", "measured", listed_models)
def test_size(model: Subject) -> Judgement:
    """The shift is the one printed in Table 7."""
    return rules.size(taxonomy.shift(model.run("phase")), TABLE7[model.name]["shift"])


@finding.claim("norm", "controlled", every_model, lead=True, quantity="shift")
def test_norm_controlled(model: Subject) -> Judgement:
    """The norm predicts the shift between equally long spans, without the first token or loops."""
    run = model.run("phase")
    return as_its_norm(taxonomy.matched_shift(run), run.manifest.details.get("norm")).beside(
        details=taxonomy.controls(run)
    )


@finding.claim("regime", "controlled", listed_models)
def test_regime_controlled(model: Subject) -> Judgement:
    """The model is in its listed regime on equally long spans, without the first token or loops."""
    return as_listed(taxonomy.matched_shift(model.run("phase")), model)
