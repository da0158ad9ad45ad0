"""Spectral Depth Theory §3.2, §3.3 and §5.2: the rate −ln λ is intrinsic. Figures are in per cent."""

from spectral.corpus.fits import participation
from spectral.corpus.protocol import CAPS, WINDOWS
from spectral.findings.corpora import decay, stability
from spectral.harness import rules
from spectral.harness.claim import Finding
from spectral.harness.rules import Judgement
from spectral.harness.subjects import Subject, each_corpus, printed_for
from spectral.printed import paper, recompute

PRINTED = paper("depth")["stability"]
LIMIT = PRINTED["cv_limit"]
"""§5.2's limit for segments. It also serves where the paper gives none."""
SMALLEST_FALL = 5

finding = Finding(
    "stability",
    "The decay rate is intrinsic to a corpus",
    section="D §3.2, §3.3, §5.2",
    printed="CV 0.60% over segments; within 0.4% over windows",
    order=13,
    replicates=("wikipedia",),
)
printed = printed_for("wikipedia")
corpora = each_corpus("spectrum")


@finding.claim("segments", "paper", printed, lead=True)
def test_printed_variation(_: Subject) -> Judgement:
    """The segments' printed mean and standard deviation give a CV of 0.60%."""
    inputs = [PRINTED["segment_sd"], PRINTED["segment_mean"]]
    return rules.arithmetic(recompute(lambda x: 100 * x[0] / x[1], inputs), PRINTED["cv"])


@finding.claim("windows", "paper", printed)
def test_printed_windows(_: Subject) -> Judgement:
    """The printed rates of the four windows lie within 0.4%."""
    estimate = recompute(stability.relative_range, PRINTED["window_rates"])
    return rules.number(estimate, 0, PRINTED["window_limit"], null=None).beside(
        f"< {PRINTED['window_limit']}"
    )


@finding.claim("size", "paper", printed)
def test_printed_segments_against_the_whole(_: Subject) -> Judgement:
    """The segments' printed rate is within 1% of the whole corpus's."""
    inputs = [PRINTED["segment_mean"], paper("depth")["decay"]["rate"]]
    estimate = recompute(lambda x: 100 * (x[0] / x[1] - 1), inputs)
    return rules.number(estimate, -LIMIT, LIMIT, null=None).beside(f"{inputs[0]} and {inputs[1]}")


@finding.claim("segments", "measured", corpora, lead=True)
def test_segments(corpus: Subject) -> Judgement:
    """The rate varies by less than 1% over four equal segments."""
    run = corpus.run("spectrum")
    details = {"CV, shuffled words": stability.variation(run, "shuffled").value}
    return rules.number(stability.variation(run), 0, LIMIT, null=None).beside(PRINTED["cv"], details)


@finding.claim("windows", "measured", corpora)
def test_windows(corpus: Subject) -> Judgement:
    """The rates at windows 2, 5, 10 and 20 lie within 0.4%."""
    run, limit = corpus.run("spectrum"), PRINTED["window_limit"]
    forward = [stability.rate(decay.whole(run, f"forward{window}")) for window in WINDOWS]
    details = {"range, following words only": stability.relative_range(forward)}
    estimate = stability.rate_range(run, stability.WINDOWED)
    return rules.number(estimate, 0, limit, null=None).beside(f"< {limit}", details)


@finding.claim("vocabulary", "measured", corpora)
def test_vocabulary(corpus: Subject) -> Judgement:
    """The rates lie within 1% for vocabularies that cover 95%, 97% and 99% of the text."""
    run = corpus.run("spectrum")
    capped = [stability.rate(decay.whole(run, name)) for name in ["bigram", *(f"cap{cap}" for cap in CAPS)]]
    details = {f"range, {CAPS[0]:,} to {CAPS[-1]:,} words": stability.relative_range(capped)}
    return rules.number(stability.rate_range(run, stability.COVERING), 0, LIMIT, null=None).beside(
        details=details
    )


@finding.claim("participation", "measured", corpora)
def test_participation_falls(corpus: Subject) -> Judgement:
    """The participation ratio is lower at window 20 than at window 2."""
    run = corpus.run("spectrum")
    details = {
        f"PR, window {window}": participation(decay.whole(run, f"window{window}")) for window in WINDOWS
    }
    return rules.direction(stability.window_effect(run), -1, SMALLEST_FALL).beside(details=details)


@finding.claim("size", "controlled", corpora, lead=True)
def test_size(corpus: Subject) -> Judgement:
    """The rate does not depend on how much text is measured: a quarter's is within 1% of the whole's."""
    return rules.within(stability.size_effect(corpus.run("spectrum")), -LIMIT, LIMIT)


@finding.claim("shuffled", "controlled", corpora)
def test_word_order(corpus: Subject) -> Judgement:
    """The rate depends on word order: a segment's differs from that of as many shuffled words."""
    estimate = stability.order_effect(corpus.run("spectrum"))
    return rules.direction(estimate, sign=estimate.value, smallest=LIMIT)
