"""Spectral Depth Theory §3.4, §4 and §6.2: a training-free model is best at depth ceil(PR/3).

The paper's model is defined elsewhere, so ours is a reconstruction and every measured row is an extension.
Changes in perplexity are in per cent.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from spectral.corpus.fits import participation
from spectral.corpus.protocol import BASELINES, MODES_PER_LAYER, predicted_depth
from spectral.evidence.format import Run
from spectral.findings.corpora import decay, depth
from spectral.harness import rules
from spectral.harness.claim import Finding
from spectral.harness.rules import Judgement, Verdict
from spectral.harness.subjects import Catalog, Group, Subject, each_corpus, printed_for
from spectral.printed import paper, recompute

PRINTED = paper("depth")["depth"]
CRYSTAL = dict(zip(PRINTED["depths"], PRINTED["crystal"], strict=True))
MARGIN = 2
WORKING = 4_000
"""The paper's training-free perplexities are all below this."""
LITTLE = 5
"""The paper's tuned perplexities span 3.6%."""
CODE, PROSE = "stdlib", ("wikipedia", "warandpeace", "french")

finding = Finding(
    "depth",
    "A corpus's spectrum prescribes the best depth",
    section="D §3.4, §4",
    printed="best at ceil(23.7/3) = 8 layers",
    order=8,
    headline=True,
    figures="spectral.report.figures.depth",
)
printed = printed_for("wikipedia")
swept = each_corpus("sweep")


def code_and_prose(catalog: Catalog) -> list[Group]:
    known = {corpus.key: corpus for corpus in catalog.corpora}
    keys = (CODE, *PROSE)
    return [Group("code-and-prose", tuple(known[key] for key in keys))] if set(keys) <= set(known) else []


def layers_help(run: Run, model: str) -> Judgement:
    controls = {"against no layers": "none", "against random layers": "random"}
    return rules.all_of(
        {
            label: rules.direction(depth.against(run, model, control), -1, MARGIN)
            for label, control in controls.items()
        }
    )


def if_working(judgement: Judgement, run: Run, model: str = "crystal") -> Judgement:
    """A depth curve says nothing of the paper unless the model works and its layers do some good."""
    if (least := depth.losses(run, model).perplexity.min()) >= WORKING:
        reason = (
            f"the reconstruction's least perplexity is {least:,.0f}, not under {WORKING:,} as the paper's is"
        )
    elif layers_help(run, model).verdict != Verdict.SUPPORTED:
        reason = "crystallized layers are not shown to beat both random layers and no layers"
    else:
        return judgement
    return rules.inconclusive(judgement.estimate, reason).beside(judgement.printed, judgement.details)


def is_best(run: Run, model: str = "crystal", matrix: str = "bigram") -> Judgement:
    """Supported if the whole interval of the regret is within the margin, and refuted if none of it is."""
    curve, predicted = depth.losses(run, model), depth.predicted(run, matrix)
    judgement = rules.within(depth.regret(curve, predicted), -100, MARGIN)
    if judgement.estimate.has_interval:
        how = {Verdict.SUPPORTED: "within", Verdict.REFUTED: "beyond"}.get(
            judgement.verdict, "not clearly within"
        )
        edge = ", the deepest tried" if curve.best == curve.depths[-1] else ""
        reason = f"the predicted depth, {predicted}, is {how} {MARGIN}% of the best, {curve.best}{edge}"
        judgement = replace(judgement, reason=reason)
    details = {
        "predicted depth": predicted,
        "best depth": curve.best,
        "perplexity, predicted": float(np.exp(curve.at(predicted).mean())),
        "perplexity, best": curve.perplexity.min(),
        "optimum of the §4.4 curve": depth.fit_curve(curve.depths, curve.perplexity).optimum(
            curve.depths[-1]
        ),
    }
    return if_working(judgement.beside(details=details), run, model)


def code_is_given_more(group: Group, variant: str) -> Judgement:
    def lead(code: np.ndarray, *prose: np.ndarray) -> float:
        return float(participation(code) - np.mean([participation(each) for each in prose])) / MODES_PER_LAYER

    runs = group.runs("spectrum")
    details = {f"PR, {corpus.key}": participation(decay.whole(run, variant)) for corpus, run in runs.items()}
    estimate = decay.across(lead, *((run, variant) for run in runs.values()))
    return rules.direction(estimate, 1, smallest=1).beside(details=details)


@finding.claim("optimum", "paper", printed, lead=True)
def test_printed_optimum(_: Subject) -> Judgement:
    """The least printed perplexity is at ceil(PR/3)."""
    best, formula = min(CRYSTAL, key=CRYSTAL.__getitem__), predicted_depth(PRINTED["participation_ratio"])
    reason = f"the formula gives {formula} and the table {best}; but §4.1 derives the 3 from this same table"
    return rules.statement(best == formula, reason, best, len(CRYSTAL), "depths").beside(PRINTED["best"])


@finding.claim("arithmetic", "paper", printed)
def test_printed_changes(_: Subject) -> Judgement:
    """The printed +73.2 a layer, gain of 18.3%, loss of 3.8% and fitted optimum of 7.2 recompute."""
    curve = PRINTED["curve"]
    slope = recompute(lambda x: (x[1] - x[0]) / (12 - 8), [CRYSTAL[8], CRYSTAL[12]])
    gain = recompute(lambda x: 100 * (1 - x[1] / x[0]), [CRYSTAL[1], CRYSTAL[8]])
    loss = recompute(lambda x: 100 * (x[1] / x[0] - 1), [CRYSTAL[1], CRYSTAL[16]])
    optimum = recompute(
        lambda x: np.log(x[0] * x[1] / x[2]) / x[1], [curve[key] for key in ("height", "rate", "slope")]
    )
    parts = {
        "a layer from 8 to 12": rules.arithmetic(slope, PRINTED["slope"]),
        "gain at 8": rules.arithmetic(gain, PRINTED["gain"]),
        "loss at 16": rules.arithmetic(loss, PRINTED["loss"]),
        "fitted optimum": rules.arithmetic(optimum, curve["optimum"]),
    }
    return rules.all_of(parts)


@finding.claim("monotone", "paper", printed)
def test_printed_descent(_: Subject) -> Judgement:
    """The printed perplexity falls at every step up to depth 8."""
    steps = list(pairwise(layers for layers in CRYSTAL if layers <= PRINTED["best"]))
    rises = [f"depth {b} is worse than depth {a}" for a, b in steps if CRYSTAL[b] >= CRYSTAL[a]]
    return rules.statement(
        not rises, "; ".join(rises) or "every step is down", len(rises), len(steps), "steps"
    )


@finding.claim("recipe", "paper", printed)
def test_printed_recipe(_: Subject) -> Judgement:
    """§6.1's recipe, on the printed singular values of the bigram matrix, gives a PR that means depth 8."""
    spectrum, best = paper("depth")["decay"], PRINTED["best"]
    estimate = depth.implied_ratio(spectrum["indices"], spectrum["values"])
    judgement = rules.number(estimate, MODES_PER_LAYER * (best - 1), MODES_PER_LAYER * best, null=None)
    details = {"depth from the interpolated values": predicted_depth(estimate.value)}
    return judgement.beside(f"{PRINTED['participation_ratio']}, at window 2", details)


@finding.claim("optimum", "measured", swept, lead=True, quantity="percent excess")
def test_optimum(corpus: Subject) -> Judgement:
    """In our reconstruction of the model, perplexity at depth ceil(PR/3) is within 2% of its least."""
    return is_best(corpus.run("sweep"))


@finding.claim("window2", "measured", swept)
def test_optimum_from_window_2(corpus: Subject) -> Judgement:
    """Perplexity is within 2% of its least at the depth that the PR of window 2 predicts."""
    return is_best(corpus.run("sweep"), matrix="window2")


@finding.claim("excess", "measured", swept)
def test_excess_layers(corpus: Subject) -> Judgement:
    """Twice the predicted depth, or more, is worse than the predicted depth."""
    run = corpus.run("sweep")
    estimate = depth.cost_of_excess(depth.losses(run, "crystal"), depth.predicted(run))
    stated = f"{100 * (CRYSTAL[16] / CRYSTAL[8] - 1):+.0f}% from 8 to 16"
    return if_working(rules.direction(estimate, 1, MARGIN).beside(stated), run)


@finding.claim(
    "tuned", "measured", each_corpus("tuning", where=lambda corpus: corpus.name not in {CODE, *PROSE[1:]})
)
def test_after_tuning(corpus: Subject) -> Judgement:
    """After tuning, depth matters little: perplexity spans under 5% over depths 1 to 16."""
    run = corpus.run("tuning")
    curve = depth.losses(run, "tuned")
    details = {
        "predicted depth": depth.predicted(run),
        "best depth": curve.best,
        "least perplexity": curve.perplexity.min(),
        "greatest perplexity": curve.perplexity.max(),
        "unigram perplexity": depth.baseline(run, "unigram"),
    }
    stated = f"{min(PRINTED['tuned'])} to {max(PRINTED['tuned'])}"
    return rules.within(depth.tuned_spread(curve), 0, LITTLE).beside(stated, details)


@finding.claim("code_predicted", "measured", code_and_prose)
def test_code_has_more_modes(group: Group) -> Judgement:
    """The formula gives code more layers than it gives prose."""
    return code_is_given_more(group, "bigram")


@finding.claim("code_best", "measured", code_and_prose)
def test_code_needs_more_layers(group: Group) -> Judgement:
    """Code's best depth is greater than that of prose."""
    runs = group.runs("sweep")
    curves = {corpus.key: depth.losses(run, "crystal") for corpus, run in runs.items()}
    judgement = rules.direction(depth.deeper(curves[CODE], [curves[key] for key in PROSE]), 1, smallest=1)
    judgement = judgement.beside(details={f"best depth, {key}": curve.best for key, curve in curves.items()})
    for run in runs.values():
        judgement = if_working(judgement, run)
    return judgement


@finding.claim("optimum", "controlled", swept, lead=True, quantity="percent excess")
def test_optimum_with_weaker_layers(corpus: Subject) -> Judgement:
    """Depth ceil(PR/3) is still within 2% of the best when the layers write half as strongly."""
    return is_best(corpus.run("sweep"), "weak")


@finding.claim("layers", "controlled", swept)
def test_layers_help(corpus: Subject) -> Judgement:
    """Crystallized layers, at their best depth, beat both no layers and random layers."""
    run = corpus.run("sweep")
    details = {f"perplexity, {model}": depth.baseline(run, model) for model in BASELINES}
    details |= {
        f"perplexity, {model}": depth.losses(run, model).perplexity.min() for model in ("random", "crystal")
    }
    return layers_help(run, "crystal").beside(details=details)


@finding.claim("code_predicted", "controlled", code_and_prose)
def test_code_has_more_modes_with_its_symbols(group: Group) -> Judgement:
    """The formula still gives code more layers when punctuation and operators count as words."""
    return code_is_given_more(group, "punctuation")
