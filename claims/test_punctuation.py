"""G §4.6: α jumps between the steps of an argument. The paper prints no statistic, so there is no audit."""

from spectral.analysis.estimate import Estimate
from spectral.findings.dynamics import punctuation
from spectral.findings.dynamics.generations import before_loops
from spectral.harness import permuted, rules
from spectral.harness.claim import Finding
from spectral.harness.details import with_interval
from spectral.harness.rules import Judgement
from spectral.harness.subjects import Subject, each_model

SMALLEST_RATIO = 1.1

finding = Finding(
    "punctuation",
    "Spikes in α mark reasoning steps",
    section="G §4.6, App. D.1",
    printed="spikes of |∇α| coincide with step boundaries (examples, and no statistic)",
    order=6,
    headline=True,
    replicates=("qwenit3b",),
    figures="spectral.report.figures.punctuation",
)
every_model = each_model("dynamics")


def _larger(ratio: Estimate) -> Judgement:
    return rules.direction(ratio, +1, smallest=SMALLEST_RATIO - 1, null=1)


def _at_boundaries(model: Subject, inside: bool) -> Judgement:
    run = model.run("dynamics")
    exact = punctuation.at_boundaries(run, inside=inside, exact=True).estimate
    judgement = permuted.above(punctuation.at_boundaries(run, inside=inside), 1, SMALLEST_RATIO - 1)
    return judgement.beside(details={"on the boundary tokens alone": with_interval(exact)})


def _onset(model: Subject, inside: bool) -> Judgement:
    factual, reasoning = (
        punctuation.onset(model.run("dynamics"), category, inside=inside)
        for category in ("factual", "reasoning")
    )
    return _larger(factual).beside(details={"in reasoning": with_interval(reasoning)})


@finding.claim("boundaries", "measured", every_model, lead=True, quantity="ratio")
def test_boundaries(model: Subject) -> Judgement:
    """In reasoning, |∇α| is larger within a token of a step boundary than elsewhere."""
    return _at_boundaries(model, inside=False).beside(details=punctuation.detection(model.run("dynamics")))


@finding.claim("unlooped", "measured", every_model, quantity="ratio")
def test_boundaries_before_loops(model: Subject) -> Judgement:
    """|∇α| is larger at step boundaries than elsewhere, before a response starts to loop."""
    return permuted.above(
        punctuation.at_boundaries(before_loops(model.run("dynamics"))), 1, SMALLEST_RATIO - 1
    )


@finding.claim("onset", "measured", every_model)
def test_onset(model: Subject) -> Judgement:
    """In a factual answer, |∇α| is larger over the first 15 tokens than later."""
    return _onset(model, inside=False)


@finding.claim("steps", "controlled", every_model, lead=True, quantity="ratio")
def test_steps(model: Subject) -> Judgement:
    """|∇α| is larger at step boundaries both than elsewhere and than at like tokens that end no step."""
    alike = punctuation.against_lookalikes(model.run("dynamics"))
    parts = {"against like tokens": _larger(alike), "against elsewhere": _at_boundaries(model, inside=True)}
    return rules.all_of(parts).beside(details={"against like tokens": with_interval(alike)})


@finding.claim("boundaries", "controlled", every_model)
def test_boundaries_inside(model: Subject) -> Judgement:
    """|∇α| is larger at step boundaries than elsewhere, in windows wholly inside the response."""
    return _at_boundaries(model, inside=True)


@finding.claim("echo", "controlled", every_model)
def test_echo(model: Subject) -> Judgement:
    """|∇α| is larger when a boundary is written than when it merely leaves the window, ten tokens later."""
    return _larger(punctuation.against_echo(model.run("dynamics")))


@finding.claim("onset", "controlled", every_model)
def test_onset_inside(model: Subject) -> Judgement:
    """In a factual answer, |∇α| is larger over the first 15 windows wholly inside the response than later."""
    return _onset(model, inside=True)
