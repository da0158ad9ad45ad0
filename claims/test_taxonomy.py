"""Geometry of Thought, finding 3: from prompt to response α rises with LayerNorm, and not with RMSNorm."""

import math

from spectral.analysis.estimate import Estimate
from spectral.evidence.format import Run
from spectral.findings.phase.task_types import by_task, level
from spectral.findings.phase.taxonomy import controlled_shift, looped_share, shifts
from spectral.harness import rules
from spectral.harness.answers import Answer, Rows, Standing, standing
from spectral.harness.claim import Finding
from spectral.harness.pools import FIRST_MODELS, all_models
from spectral.harness.rules import Judgement, Verdict
from spectral.harness.subjects import Group, Subject, each_model, printed_for
from spectral.harness.wording import name_of, number, with_range, would_decide
from spectral.models.registry import MODELS, PAPER_MODELS
from spectral.printed import paper

PAPER = paper("geometry")
TABLE1, TABLE2, TABLE7, STATED = PAPER["table1"], PAPER["table2"], PAPER["table7"], PAPER["taxonomy"]
THRESHOLD = STATED["threshold"]
SIGNS = {"LayerNorm": +1, "RMSNorm": -1}
SHIFT = "α of the response less α of the prompt"
GAP = "that shift with LayerNorm less with RMSNorm"
AS_PRINTED, HELD_EQUAL = "as in the paper", "and at equal length and repetition"
FEWEST_FAMILIES = 3
"""With two, each norm is one family, and cannot be told from it."""

finding = Finding(
    "taxonomy",
    "A model's norm layer decides whether α rises as it writes",
    section="Geometry of Thought §4.3",
    printed="from prompt to response, α rises in models with LayerNorm, and falls or stays with RMSNorm",
    order=3,
    headline=True,
    replicates=PAPER_MODELS,
    seen=FIRST_MODELS,
)
every_model = each_model("phase")
tabled = each_model("phase", where=lambda model: model.name in TABLE7)


def as_its_norm(run: Run, shift: Estimate, smallest: float, null: float) -> Judgement:
    """Whether the shift lies on its norm's side of `null`."""
    norm = run.manifest.details.get("norm")
    if norm not in SIGNS:
        return rules.inconclusive(shift, "the model has neither RMSNorm nor LayerNorm")
    return rules.direction(shift, SIGNS[norm], smallest, null).beside(details={"norm": norm})


def by_norm(models: Group) -> list[list[Run]]:
    """The runs of the models with LayerNorm, and of those with RMSNorm."""
    return [
        [run for run in models.each("phase") if run.manifest.details.get("norm") == norm] for norm in SIGNS
    ]


ONE_NORM = rules.inconclusive(Estimate(math.nan), "the models do not have both norms between them")


@finding.claim("norm", "measured", every_model, lead=True, quantity=SHIFT, series=AS_PRINTED)
def test_norm(model: Subject) -> Judgement:
    """From prompt to response, α rises by more than 0.1 with LayerNorm, and does not with RMSNorm."""
    run = model.run("phase")
    judgement = as_its_norm(run, level(run, shifts([run], "paper_alpha")), smallest=0, null=THRESHOLD)
    return judgement.beside(details={"share of tokens in loops": looped_share(run)})


@finding.claim("gap", "measured", all_models, lead=True, quantity=GAP, series=AS_PRINTED)
def test_gap(models: Group) -> Judgement:
    """α shifts further up in the models with LayerNorm than in those with RMSNorm."""
    layer, rms = by_norm(models)
    if not (layer and rms):
        return ONE_NORM
    return rules.direction(
        level(layer[0], shifts(layer, "paper_alpha") - shifts(rms, "paper_alpha")), +1, THRESHOLD
    )


@finding.claim("prompt", "measured", tabled, quantity="α of the prompt")
def test_prompt_level(model: Subject) -> Judgement:
    """The prompt's α is Table 2's second column, which is headed factual α (see the errata)."""
    run = model.run("phase")
    return rules.size(level(run, by_task([run], "paper_alpha.prompt")), TABLE2[model.name]["factual"])


@finding.claim("response", "measured", tabled, quantity="α of the response")
def test_response_level(model: Subject) -> Judgement:
    """The response's α is Table 2's first column, which is headed reasoning α."""
    run = model.run("phase")
    return rules.size(level(run, by_task([run], "paper_alpha.response")), TABLE2[model.name]["reasoning"])


@finding.claim("size", "measured", tabled, quantity=SHIFT)
def test_size(model: Subject) -> Judgement:
    """The shift is the one printed in Table 7."""
    run = model.run("phase")
    return rules.size(level(run, shifts([run], "paper_alpha")), TABLE7[model.name]["shift"])


@finding.claim("unlooped", "controlled", every_model, quantity=SHIFT, series="responses cut where they loop")
def test_without_loops(model: Subject) -> Judgement:
    """α still rises with LayerNorm, and does not with RMSNorm, when responses are cut where they loop."""
    run, twin = model.run("phase"), model.twin("phase")
    others = {
        "with loops": shifts([run], "alpha"),
        "in the paper's arithmetic": shifts([run], "paper_alpha", "response_unlooped"),
        "untrained twin, with loops": shifts([twin], "alpha"),
        "untrained twin": shifts([twin], "alpha", "response_unlooped"),
    }
    judgement = as_its_norm(
        run, level(run, shifts([run], "alpha", "response_unlooped")), smallest=0, null=THRESHOLD
    )
    return judgement.beside(details={name: level(run, values).value for name, values in others.items()})


@finding.claim("norm", "controlled", every_model, lead=True, quantity=SHIFT, series=HELD_EQUAL)
def test_norm_controlled(model: Subject) -> Judgement:
    """Without loops, at equal length and repetition, α rises with LayerNorm and falls with RMSNorm."""
    run = model.run("phase")
    return as_its_norm(run, controlled_shift([run]), smallest=THRESHOLD, null=0)


@finding.claim("gap", "controlled", all_models, lead=True, quantity=GAP, series=HELD_EQUAL)
def test_gap_controlled(models: Group) -> Judgement:
    """Without loops, at equal length and repetition, α shifts further up with LayerNorm than with RMSNorm."""
    layer, rms = by_norm(models)
    if not (layer and rms):
        return ONE_NORM
    gap = controlled_shift(layer, less=rms)
    judgement = rules.direction(gap, +1, THRESHOLD)
    families = {MODELS[model.name].family for model in models.members}
    if judgement.verdict == Verdict.SUPPORTED and len(families) < FEWEST_FAMILIES:
        return rules.inconclusive(gap, "each norm is one family of models, and cannot be told from it")
    return judgement


@finding.claim("norm", "paper", printed_for(*TABLE7))
def test_printed_norm(model: Subject) -> Judgement:
    """By Tables 1 and 7, α rises in a model if it has LayerNorm, and not if it has RMSNorm."""
    norm, shift = TABLE1[model.key]["norm"], TABLE7[model.key]["shift"]
    return rules.statement(
        (SIGNS[norm] > 0) == (shift > THRESHOLD), f"it has {norm} and shifts by {shift}", shift
    )


@finding.claim("named", "paper", printed_for("table1"))
def test_printed_norms_agree(_: Subject) -> Judgement:
    """§4.3 gives each model that it names the norm that Table 1 gives it."""
    clashes = [
        f"{name_of(key)} has {TABLE1[key]['norm']} in Table 1 and {norm} in §4.3"
        for norm, keys in STATED["named"].items()
        for key in keys
        if TABLE1[key]["norm"] != norm
    ]
    return rules.statement(not clashes, "; ".join(clashes) or "they agree")


def answer(rows: Rows) -> Answer:
    """Decided on the gap between the norms; for one model, on its own shift."""
    part = "gap" if rows.optional("gap", "measured") else "norm"
    seen, controlled = rows.deciding(part, "measured"), rows.deciding(part, "controlled")
    verdict = standing(seen.verdict, controlled.verdict)
    if part == "gap":
        found = (
            f"From prompt to response, α moves {number(seen.estimate)} further with LayerNorm than RMSNorm."
        )
    else:
        found = (
            f"With {seen.details.get('norm', 'its norm')}, α moves by {with_range(seen)} from prompt to "
            "response."
        )
    left = f"Without loops, at equal length and repetition, that becomes {with_range(controlled)}."
    opening = "Overall, it fails our controls." if verdict == Standing.EXPLAINED else ""
    ending = ""
    if verdict == Standing.INCONCLUSIVE:
        undecided = controlled if controlled.verdict == Verdict.INCONCLUSIVE else seen
        confounded = part == "gap" and undecided.as_estimate.low > 0
        ending = (
            "A third family of models would decide it." if confounded else would_decide(undecided, THRESHOLD)
        )
    return Answer.of(verdict, opening, _replication(rows) if part == "gap" else "", found, left, ending)


def _replication(rows: Rows) -> str:
    size = rows.optional("size", "measured")
    unlooped = next(
        (row for row in rows.each("unlooped", "controlled") if size and row.subject == size.subject), None
    )
    if size is None or unlooped is None or size.verdict != Verdict.SUPPORTED:
        return ""
    cut = unlooped.detail("in the paper's arithmetic")
    return (
        f"We reproduce the change printed for {name_of(size.subject)} ({number(size.estimate)}); without "
        f"loops it is {number(cut)}."
    )
