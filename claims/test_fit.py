"""Geometry of Thought's premise: a power law describes the singular values."""

from spectral.findings.phase.task_types import by_task, level
from spectral.harness import rules
from spectral.harness.claim import Finding
from spectral.harness.rules import Judgement
from spectral.harness.subjects import Subject, each_model
from spectral.models.registry import PAPER_MODELS
from spectral.printed import paper

TABLE6 = paper("geometry")["table6"]
tabled = each_model("phase", where=lambda model: model.name in TABLE6)

finding = Finding(
    "fit",
    "A power law fits the spectrum",
    section="Geometry of Thought App. B.4",
    printed="mean R² is 0.87 to 0.94",
    order=12,
    replicates=PAPER_MODELS,
)


@finding.claim("size", "measured", tabled, lead=True, quantity="R² of the power law")
def test_size(model: Subject) -> Judgement:
    """Mean R² is the one in Table 6, within the spread printed there."""
    run, printed = model.run("phase"), TABLE6[model.name]
    quality = level(run, by_task([run], "paper_r2.whole"))
    return rules.number(
        quality, printed["mean"] - printed["spread"], printed["mean"] + printed["spread"]
    ).beside(printed["mean"])
