"""Spectral Depth Theory §3.1 and §6.3: the bigram matrix's singular values fall off as λⁿ."""

from dataclasses import replace

import numpy as np

from spectral.corpus.fits import exponential, participation, power_law
from spectral.findings.corpora import decay
from spectral.harness import rules
from spectral.harness.claim import Finding
from spectral.harness.rules import Judgement, Verdict
from spectral.harness.subjects import Subject, each_corpus, printed_for
from spectral.printed import paper, recompute

PRINTED = paper("depth")["decay"]
RATIO_BAND = 0.005
R2_BAND = 0.05
COVERAGE_BAND = 0.01
PARTICIPATION_BAND = (21, 24)
KEPT_BAND = (0.9, 1.1)
CHOICES = {"punctuation": "punctuation counted", "pooled": "rare words pooled"}
"""The paper does not say how it treated either."""

finding = Finding(
    "decay",
    "A corpus's spectrum decays exponentially",
    section="D §3.1",
    printed="λ = 0.978, R² = 0.74; PR = 23.7 at window 2",
    order=12,
    replicates=("wikipedia",),
    figures="spectral.report.figures.decay",
)
printed = printed_for("wikipedia")
corpora = each_corpus("spectrum")
# The paper expects these numbers to differ between corpora, so no other corpus is held to them.
wikipedia = each_corpus("spectrum", where=lambda corpus: corpus.name == "wikipedia")


@finding.claim("retained", "paper", printed, lead=True)
def test_printed_values_follow_lambda(_: Subject) -> Judgement:
    """The printed singular values follow S[n] ≈ S[0]·λⁿ, to within a factor of two."""
    indices, values = np.array(PRINTED["indices"]), np.array(PRINTED["values"])
    factors = values[0] * PRINTED["ratio"] ** indices / values
    at = np.abs(np.log(factors)).argmax()
    reason = f"S[0]·λⁿ is {factors[at]:.1f} times the printed value at n = {indices[at]}"
    judgement = rules.statement(0.5 <= factors[at] <= 2, reason, factors[at], len(values), "printed numbers")
    return judgement.beside(f"λ⁵⁰ = {PRINTED['retained'][1]}", {"S[49]/S[0]": values[-2] / values[0]})


@finding.claim("arithmetic", "paper", printed)
def test_printed_rate_and_powers(_: Subject) -> Judgement:
    """The printed rate and powers of λ follow from λ."""
    parts = {
        "−ln λ": rules.arithmetic(recompute(lambda x: -np.log(x[0]), [PRINTED["ratio"]]), PRINTED["rate"])
    }
    for power, retained in zip(PRINTED["powers"], PRINTED["retained"], strict=True):
        parts[f"λ^{power}"] = rules.arithmetic(
            recompute(lambda x: x[0] ** x[1], [PRINTED["ratio"], power]), retained
        )
    return rules.all_of(parts)


@finding.claim("knee", "paper", printed)
def test_printed_knee(_: Subject) -> Judgement:
    """The ratio of neighbouring printed values rises from 0.664 to 0.909 at index 4."""

    def step(index: int, stated: float) -> Judgement:
        return rules.arithmetic(
            recompute(lambda x: x[1] / x[0], PRINTED["values"][index - 1 : index + 1]), stated
        )

    knee = PRINTED["knee"]
    return rules.all_of(
        {"S[4]/S[3]": step(knee["index"], knee["after"]), "S[2]/S[1]": step(2, knee["before"])}
    )


@finding.claim("ratio", "measured", wikipedia, lead=True)
def test_lambda(corpus: Subject) -> Judgement:
    """The top 100 singular values of Wikipedia's bigram matrix fall off with λ = 0.978."""
    run, stated = corpus.run("spectrum"), PRINTED["ratio"]
    details = {f"λ, {label}": decay.ratio(decay.whole(run, variant)) for variant, label in CHOICES.items()}
    estimate = decay.of(decay.ratio, run)
    return rules.number(estimate, stated - RATIO_BAND, stated + RATIO_BAND, null=1).beside(stated, details)


@finding.claim("exponential", "measured", corpora)
def test_exponential(corpus: Subject) -> Judgement:
    """An exponential describes the top 100 values about as well as in the paper, or better."""
    run = corpus.run("spectrum")
    estimate, values = decay.of(lambda values: exponential(values).r2, run), decay.whole(run)
    details = {"λ": decay.ratio(values), "PR": participation(values)}
    return rules.number(estimate, PRINTED["r2"] - R2_BAND, 1).beside(f"R² = {PRINTED['r2']}", details)


@finding.claim("knee", "measured", wikipedia)
def test_knee(corpus: Subject) -> Judgement:
    """The fall slows at index 4: S[4]/S[3] is above S[2]/S[1]."""
    stated = f"{PRINTED['knee']['after']} − {PRINTED['knee']['before']}"
    return rules.direction(decay.of(decay.knee, corpus.run("spectrum")), sign=1).beside(stated)


@finding.claim("participation", "measured", wikipedia)
def test_participation_ratio(corpus: Subject) -> Judgement:
    """With rare words left out, the participation ratio at window 2 is 23.7."""
    run = corpus.run("spectrum")
    estimate = decay.of(participation, run, "window2")
    readings = {"forward": "following words only", **CHOICES}
    others = {label: participation(decay.whole(run, f"{name}2")) for name, label in readings.items()}
    low, high = PARTICIPATION_BAND
    judgement = rules.number(estimate, low, high, null=None)
    fitting = [f"{value:.1f} with {label}" for label, value in others.items() if low <= value <= high]
    if fitting and judgement.verdict == Verdict.REFUTED:
        reason = f"{judgement.reason}, but it is {fitting[0]}, a choice that the paper leaves open"
        judgement = replace(judgement, reason=reason)
    details = {f"PR, {label}": value for label, value in others.items()}
    return judgement.beside(paper("depth")["depth"]["participation_ratio"], details)


@finding.claim("coverage", "measured", wikipedia)
def test_coverage(corpus: Subject) -> Judgement:
    """The 4,000 most frequent words cover 99.2% of the text."""
    estimate, stated = decay.coverage(corpus.run("spectrum")), PRINTED["coverage"]
    return rules.number(estimate, stated - COVERAGE_BAND, 1, null=None).beside(stated)


@finding.claim("growth", "measured", corpora)
def test_growth(corpus: Subject) -> Judgement:
    """The participation ratio grows as a power of the corpus's size (a conjecture of §6.3)."""
    run = corpus.run("spectrum")
    details = {"exponent up to the whole corpus": decay.overall_growth(run)}
    return rules.direction(decay.growth(run), sign=1).beside(details=details)


@finding.claim("shape", "controlled", corpora, lead=True)
def test_against_a_power_law(corpus: Subject) -> Judgement:
    """An exponential describes the spectrum about as well as a power law does, or better."""
    run = corpus.run("spectrum")
    values = decay.whole(run)
    details = {"exponential R²": exponential(values).r2, "power-law R²": power_law(values).r2}
    return rules.number(decay.advantage(run), -R2_BAND, 1, null=None).beside(details=details)


@finding.claim("shuffled", "controlled", corpora)
def test_against_shuffled_words(corpus: Subject) -> Judgement:
    """Shuffling the words moves λ."""
    run = corpus.run("spectrum")
    details = {"λ": decay.ratio(decay.whole(run)), "λ, shuffled": decay.ratio(decay.whole(run, "shuffled"))}
    return rules.direction(decay.distance_from_shuffled(run), 1, RATIO_BAND).beside(details=details)


@finding.claim("kept", "controlled", corpora)
def test_against_more_values(corpus: Subject) -> Judgement:
    """The participation ratio belongs to the corpus: it is within 10% when 400 values are kept, not 100."""
    run = corpus.run("spectrum")
    details = {f"depth from {kept} values": depth for kept, depth in decay.depth_by_kept(run).items()}
    return rules.within(decay.kept_effect(run), *KEPT_BAND).beside(details=details)
