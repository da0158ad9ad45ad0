"""Geometry of Thought §5.4: measuring α is cheap. Judged from recorded benchmarks; nothing is timed here."""

from spectral.evidence.timings import CONTROL, OURS, WHOLE
from spectral.findings import overhead
from spectral.harness import rules
from spectral.harness.claim import Finding
from spectral.harness.rules import Judgement
from spectral.harness.subjects import Catalog, Subject, Unmeasured, printed_for
from spectral.printed import Printed, paper, recompute

PAPER = paper("overhead")
MOST = PAPER["percent"] + 0.5
"""Anything that rounds to the printed percentage, or less."""

finding = Finding(
    "overhead",
    "Measuring α adds little to inference",
    section="Geometry of Thought §5.4",
    printed="one SVD a layer adds about 3% to a 200-token inference on a 7B model",
    order=14,
    replicates=(PAPER["model"],),
)


def timed(catalog: Catalog) -> list[Subject]:
    """The models that have a recorded benchmark, and the paper's if it is at hand."""
    papers = [model.key for model in catalog.models if model.key == PAPER["model"] and model.expected]
    return [Subject(key) for key in dict.fromkeys([*papers, *overhead.timed_models()])]


def _at_most_printed(model: Subject, method: str) -> Judgement:
    if (race := overhead.timed_models().get(model.key)) is None:
        raise Unmeasured("it has no recorded benchmark; `make gpu` times this model's shape")
    judgement = rules.direction(overhead.percent(race, method), -1, smallest=0, null=MOST)
    noise = (
        {}
        if method == WHOLE
        else {"percent that a second plain loop adds": overhead.percent(race, CONTROL).value}
    )
    return judgement.beside(f"{PAPER['percent']}%", {"machine": str(race.machine), **noise})


@finding.claim("operations", "paper", printed_for(PAPER["model"]), lead=True)
def test_printed_operations(_: Subject) -> Judgement:
    """T·d² operations a layer are about 3% of an inference's 2·N·T."""
    inputs = [PAPER[name] for name in ("layers", "hidden", "parameters", "tokens")]
    share = recompute(lambda x: 100 * x[0] * x[1] ** 2 / (2 * x[2]), inputs)
    cheaper = {"percent at T²·d, an SVD's cost when T < d": share.value * PAPER["tokens"] / PAPER["hidden"]}
    return rules.arithmetic(share, Printed(str(PAPER["percent"]))).beside(details=cheaper)


@finding.claim("recipe", "measured", timed, lead=True)
def test_papers_recipe(model: Subject) -> Judgement:
    """One SVD a layer adds at most about 3% to a 200-token generation at batch 1."""
    return _at_most_printed(model, WHOLE)


@finding.claim("monitor", "measured", timed)
def test_our_monitor(model: Subject) -> Judgement:
    """Our monitor, which gives α at every token and layer, stays within the same 3%, end to end."""
    return _at_most_printed(model, OURS)
