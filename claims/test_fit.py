"""The premise of α: a power law describes the singular values."""

from spectral.findings.phase import fit
from spectral.harness import rules
from spectral.harness.claim import Finding
from spectral.harness.rules import Judgement
from spectral.harness.subjects import Subject, each_model, printed_for
from spectral.models.registry import PAPER_MODELS
from spectral.printed import paper

TABLE6, FLOOR = paper("geometry")["table6"], paper("geometry")["fit"]["least_mean_r2"]

finding = Finding(
    "fit",
    "A power law fits the spectrum",
    section="G §3.1, App. B.4",
    printed="mean R² > 0.85 in every model",
    order=9,
    replicates=PAPER_MODELS,
)


@finding.claim("floor", "paper", printed_for(*TABLE6), lead=True)
def test_printed_floor(model: Subject) -> Judgement:
    """Table 6's mean R² is above 0.85."""
    mean = TABLE6[model.key]["mean"]
    return rules.statement(mean > FLOOR, f"Table 6 has {mean}", mean).beside(f"above {FLOOR}")


@finding.claim("floor", "measured", each_model("phase"), lead=True)
def test_floor(model: Subject) -> Judgement:
    """Mean R² over layers and tasks is above 0.85."""
    run = model.run("phase")
    judgement = rules.direction(fit.quality(run), +1, smallest=0, null=FLOOR)
    return judgement.beside(f"above {FLOOR}", fit.context(run))


@finding.claim("size", "measured", each_model("phase", where=lambda model: model.name in TABLE6))
def test_size(model: Subject) -> Judgement:
    """Mean R² is the one in Table 6, within the spread printed there."""
    mean, spread = TABLE6[model.name]["mean"], TABLE6[model.name]["spread"]
    judgement = rules.number(fit.quality(model.run("phase")), mean - spread, mean + spread)
    return judgement.beside(f"{mean} ± {spread}")
