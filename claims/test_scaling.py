"""Finding 4: within a family, Δα falls with the logarithm of model size."""

import math
from collections.abc import Callable, Mapping

from spectral.analysis.estimate import Estimate, Line, line
from spectral.evidence.format import Run
from spectral.findings.phase.scaling import Ladder, ladder, matched_ladder, size_line
from spectral.harness import rules
from spectral.harness.claim import Finding
from spectral.harness.rules import Judgement
from spectral.harness.subjects import Catalog, Group, Subject, each_ladder, printed_for
from spectral.printed import paper, recompute

PAPER = paper("geometry")
TABLE1, TABLE2, TABLE7, STATED = PAPER["table1"], PAPER["table2"], PAPER["table7"], PAPER["scaling"]
BASES = [key for key, row in TABLE1.items() if (row["family"], row["type"]) == ("Qwen", "Base")]
QWEN = "qwen0p5b+qwen1p5b+qwen3b+qwen7b"
SMALLEST_SLOPE = rules.SMALLEST_EFFECT / math.log(10)
"""The smallest effect of interest in α, over a tenfold size."""
MARGIN = 0.04

finding = Finding(
    "scaling",
    "Δα scales with model size",
    section="G §4.4",
    printed="Δα = −0.074 ln N − 0.317, R² = 0.46, over four Qwen base models",
    order=4,
    headline=True,
    replicates=(QWEN,),
)
the_printed_line = printed_for("+".join(BASES))


def qwen_ladder(catalog: Catalog) -> list[Group]:
    return [family for family in each_ladder(catalog) if family.key == QWEN]


def refitted(part: Callable[[Line], float], deltas: Mapping[str, float]) -> Estimate:
    return recompute(lambda y: part(size_line(dict(zip(deltas, y, strict=True)))), list(deltas.values()))


def base_deltas() -> dict[str, float]:
    return {key: TABLE2[key]["delta"] for key in BASES}


def gives_the_line(deltas: Mapping[str, float], omitted: str = "") -> Judgement:
    parts = {
        "slope": (refitted(lambda fitted: fitted.slope.value, deltas), STATED["slope"]),
        "intercept": (refitted(lambda fitted: fitted.intercept, deltas), STATED["intercept"]),
        "R²": (refitted(lambda fitted: fitted.r2, deltas), STATED["r2"]),
    }
    return rules.all_of({name: rules.arithmetic(*part, omitted) for name, part in parts.items()}).beside(
        details={"p of the slope": rules.two_sided_p(size_line(deltas).slope)}
    )


def runs(family: Group) -> dict[str, Run]:
    return {model.name: run for model, run in family.runs("phase").items()}


def falls(found: Ladder, without: str = "") -> Judgement:
    return rules.direction(found.line(without).slope, -1, SMALLEST_SLOPE).beside(STATED["slope"])


@finding.claim("line", "paper", the_printed_line, lead=True)
def test_printed_line(_: Subject) -> Judgement:
    """The printed line follows from the printed Δα of Qwen's base models."""
    missing = len(BASES) < STATED["models"]
    return gives_the_line(base_deltas(), "no table has the fourth base model" if missing else "")


@finding.claim("models", "paper", the_printed_line)
def test_printed_models(_: Subject) -> Judgement:
    """The paper measures four Qwen base models."""
    count = len(BASES)
    return rules.statement(count == STATED["models"], f"Table 1 has {count}", count).beside(STATED["models"])


@finding.claim("fourth_point", "paper", the_printed_line)
def test_printed_line_with_an_instruct_model(_: Subject) -> Judgement:
    """The printed line follows once Qwen2.5-1.5B-Instruct is added, at the difference of its Table 7 α."""
    row = TABLE7["qwenit1p5b"]
    fourth = row["reasoning"] - row["factual"]
    return gives_the_line(base_deltas() | {"qwenit1p5b": fourth}).beside(
        details={"fourth point": fourth, "that model's printed Δα": row["delta"]}
    )


@finding.claim("three_points", "paper", the_printed_line)
def test_printed_three_points(_: Subject) -> Judgement:
    """The line through the three base models has R² = 0.99."""
    deltas = base_deltas()
    linear = line([TABLE1[key]["billions"] for key in deltas], list(deltas.values()), "models")
    return rules.arithmetic(refitted(lambda fitted: fitted.r2, deltas), STATED["three_point_r2"]).beside(
        details={"R² against N, not ln N": linear.r2}
    )


@finding.claim("slope", "measured", each_ladder, lead=True, quantity="slope")
def test_slope(family: Group) -> Judgement:
    """Within a family, larger base models have a lower Δα."""
    found = ladder(runs(family))
    return falls(found).beside(details=found.details)


@finding.claim("size", "measured", qwen_ladder, lead=True, quantity="slope")
def test_size(family: Group) -> Judgement:
    """The slope of Δα on ln N is the printed one."""
    slope = STATED["slope"]
    return rules.number(ladder(runs(family)).line().slope, slope - MARGIN, slope + MARGIN).beside(slope)


@finding.claim("slope", "controlled", each_ladder, lead=True, quantity="slope")
def test_slope_controlled(family: Group) -> Judgement:
    """Larger models have a lower Δα at equal token counts, without the first token or loops."""
    found = matched_ladder(runs(family))
    return falls(found).beside(details=found.details)


@finding.claim("leave_one_out", "controlled", each_ladder)
def test_slope_without_each_model(family: Group) -> Judgement:
    """Δα falls with size whichever model is left out."""
    found = ladder(runs(family))
    return rules.all_of({f"without {key}": falls(found, key) for key in found.deltas})
