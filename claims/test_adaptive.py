"""The paper's main application (§4.7, §5.5): spend more compute where α says that an answer is doubtful.

It proposes this and does not try it. The rules were fixed before the samples were drawn; see docs/method.md.
"""

from functools import partial

import numpy as np

from spectral.analysis.estimate import mean
from spectral.findings.answers import adaptive
from spectral.findings.answers.adaptive import (
    ALPHA,
    BEST,
    LONGEST,
    LOWEST,
    RANDOM,
    REFITTED,
    RULES,
    VOTE,
    WEIGHTED,
)
from spectral.findings.answers.features import NAMES
from spectral.harness import rules
from spectral.harness.answers import Answer, Rows, Standing
from spectral.harness.choices import across_choices
from spectral.harness.claim import Finding
from spectral.harness.rules import Judgement
from spectral.harness.subjects import Subject, each_model
from spectral.harness.wording import with_interval, with_range
from spectral.live.calibration import calibration

finding = Finding(
    "adaptive",
    "Adaptive compute: choosing among samples by α beats voting",
    section="Geometry of Thought §4.7 and §5.5",
    printed="a proposal, with no experiment",
    order=8,
    headline=True,
    figures="spectral.report.figures.adaptive",
)
models = each_model("adaptive", lambda model: "adaptive" in model.shipped_suites)
gains = partial(rules.direction, sign=+1, smallest=0.02)
GAIN = "gain in accuracy"


def retrying(model: Subject, signal: str) -> Judgement:
    """A vote follows the retry. Letting a signal choose instead was added afterwards."""
    gain = partial(adaptive.retrying_the_doubtful, model.run("adaptive"), signal)
    return across_choices(gains, {f"{then} choosing": gain(then) for then in (VOTE, ALPHA, BEST)})


@finding.claim("choose", "measured", models, lead=True, quantity=GAIN)
def test_choose(model: Subject) -> Judgement:
    """Of four samples, the one that α prefers is right more often than their majority vote."""
    run = model.run("adaptive")
    judgement = across_choices(
        gains, {rule: adaptive.lead(run, rule, VOTE) for rule in (ALPHA, REFITTED, LOWEST)}
    )
    accuracies = {rule: adaptive.chosen(run, rule, adaptive.samples(run)).mean() for rule in RULES}
    return judgement.beside(details={"greedy": run["right"][:, 0].mean()} | accuracies)


@finding.claim("beats_random", "measured", models, quantity=GAIN)
def test_beats_random(model: Subject) -> Judgement:
    """The sample that α prefers is right more often than a random one."""
    return gains(adaptive.lead(model.run("adaptive"), ALPHA, RANDOM))


@finding.claim("beats_length", "controlled", models, quantity=GAIN)
def test_beats_length(model: Subject) -> Judgement:
    """The sample that α prefers is right more often than the longest. This rival was added afterwards."""
    return gains(adaptive.lead(model.run("adaptive"), ALPHA, LONGEST))


@finding.claim("within", "measured", models, quantity="AUC within problems")
def test_within(model: Subject) -> Judgement:
    """α ranks a problem's right samples above its wrong ones."""
    run = model.run("adaptive")
    areas = {rule: adaptive.within_problems(run, rule) for rule in RULES if rule != RANDOM}
    judgement = rules.direction(areas.pop(ALPHA), +1, null=0.5)
    return judgement.beside(details={rule: with_interval(area) for rule, area in areas.items()})


@finding.claim("retry", "measured", models, quantity=GAIN)
def test_retry(model: Subject) -> Judgement:
    """Retrying the half of the problems that α doubts most beats retrying at random, for as many tokens."""
    return retrying(model, ALPHA)


@finding.claim("best_choose", "measured", models, quantity=GAIN)
def test_best_choose(model: Subject) -> Judgement:
    """The sample that the best signal prefers is right more often than the majority vote."""
    run = model.run("adaptive")
    over_random = with_interval(adaptive.lead(run, BEST, RANDOM))
    details = {"signal": NAMES[run.manifest.details["best"]], f"over {RANDOM}": over_random}
    return gains(adaptive.lead(run, BEST, VOTE)).beside(details=details)


@finding.claim("best_weighted", "measured", models, quantity=GAIN)
def test_best_weighted(model: Subject) -> Judgement:
    """A vote weighted by the best signal's chances beats a plain one. This row was added afterwards."""
    best, alpha = (adaptive.lead(model.run("adaptive"), rule, VOTE) for rule in WEIGHTED)
    return gains(best).beside(details={"weighted by α": with_interval(alpha)})


@finding.claim("best_retry", "measured", models, quantity=GAIN)
def test_best_retry(model: Subject) -> Judgement:
    """Retrying the half that the best signal doubts most beats retrying at random, for as many tokens."""
    return retrying(model, BEST)


@finding.claim("best_brier", "measured", models, quantity="Brier score less the base rate's")
def test_best_brier(model: Subject) -> Judgement:
    """On samples for new problems, the best signal's chances beat the share right in its training run."""
    run = model.run("adaptive")
    chances, right, drawn = run["chance.best"], run["right"], adaptive.samples(run)
    excess = np.square(chances - right) - np.square(run.manifest.details["base_rate"] - right)
    details = {
        f"{figure.replace('_', ' ')} of {name}": value
        for name, attempts in (("samples", drawn), ("greedy responses", [0]))
        for figure, value in calibration(chances[:, attempts].ravel(), right[:, attempts].ravel()).items()
    }
    return rules.direction(mean(excess[:, drawn].mean(1), "problems"), -1, smallest=0).beside(details=details)


def answer(rows: Rows) -> Answer:
    """The lead alone decides."""
    choose = rows.deciding("choose", "measured")
    retry = rows.optional("retry", "measured")
    share = {rule: f"{choose.detail(rule):.0%}" for rule in (ALPHA, VOTE, RANDOM, LONGEST, LOWEST)}
    return Answer.of(
        Standing(choose.verdict),
        f"Among four samples, a predictor fitted on α scores {share[ALPHA]} and voting {share[VOTE]}: a "
        f"difference of {with_range(choose)}. A random sample scores {share[RANDOM]}, the longest "
        f"{share[LONGEST]}, the lowest α {share[LOWEST]}.",
        f"Retrying by α, not at random, gains {with_range(retry)}." if retry else "",
    )
