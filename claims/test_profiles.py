"""Each family has its own course of α over the layers."""

from spectral.findings.phase.profiles import levels, steps
from spectral.harness import rules
from spectral.harness.claim import Finding
from spectral.harness.rules import SIZE_MARGIN, Judgement
from spectral.harness.subjects import Subject, each_model, printed_for
from spectral.models.registry import MODELS, PAPER_MODELS
from spectral.printed import paper

PAPER = paper("geometry")
TABLE7 = PAPER["table7"]
SHAPES = {key: shape for key, spec in MODELS.items() if (shape := PAPER["profiles"].get(spec.family))}

finding = Finding(
    "profiles",
    "Each family has its own layer profile",
    section="G App. C.2",
    printed="Qwen dips, Pythia and TinyLlama rise, Phi is U-shaped, DeepSeek-R1 is flat",
    order=10,
    replicates=PAPER_MODELS,
    figures="spectral.report.figures.profiles",
)
described_models = each_model("phase", where=lambda model: model.name in SHAPES)


def has_its_shape(model: Subject, span: str) -> Judgement:
    """Shapes are comparisons between quarters of the layers, numbered 0 to 3."""
    run, shape = model.run("phase"), SHAPES[model.name]
    if shape == "rises":
        overall, each = steps(run, span, [(3, 0)]), steps(run, span, [(1, 0), (2, 1), (3, 2)])
        parts = {name: rules.direction(step, +1) for name, step in overall.items()}
        parts |= {name: rules.direction(step, +1, smallest=0) for name, step in each.items()}
    elif shape == "dips":
        sides = steps(run, span, [(0, 1), (3, 2)])
        parts = {name: rules.direction(step, +1) for name, step in sides.items()}
    else:
        others = steps(run, span, [(1, 0), (2, 0), (3, 0)])
        parts = {name: rules.within(step, -SIZE_MARGIN, SIZE_MARGIN) for name, step in others.items()}
    return rules.all_of(parts).beside(shape, levels(run, span))


@finding.claim("level", "paper", printed_for("tinyllama"), lead=True)
def test_printed_level(model: Subject) -> Judgement:
    """TinyLlama has a higher α than Pythia."""
    alpha = {key: (row["reasoning"] + row["factual"]) / 2 for key, row in TABLE7.items()}
    own, pythia = alpha[model.key], min(alpha["pythia1b"], alpha["pythia2p8b"])
    reason = f"Table 7's two columns average {own:.2f} for TinyLlama, and {pythia:.2f} for the lower Pythia"
    return rules.statement(own > pythia, reason, own - pythia)


@finding.claim("shape", "measured", described_models, lead=True)
def test_shape(model: Subject) -> Judgement:
    """α follows the course over the layers that is described for the model's family."""
    return has_its_shape(model, "whole")


@finding.claim("shape", "controlled", described_models, lead=True)
def test_shape_controlled(model: Subject) -> Judgement:
    """α follows its family's course without the first token."""
    return has_its_shape(model, "whole_tail")
