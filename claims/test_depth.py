"""Spectral Depth Theory: a training-free model is best at ceil(PR/3) layers.

PR, the participation ratio, is how many singular values of a corpus's matrix of word pairs matter. The lead
rows test that formula without any model. The paper's model is defined elsewhere, so ours are reconstructions.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from spectral.corpus.fits import exponential, participation
from spectral.corpus.protocol import KEPT, MODES_PER_LAYER, VALUES, predicted_depth
from spectral.evidence.format import Run
from spectral.findings.corpora import depth, spectra
from spectral.harness import rules
from spectral.harness.answers import Answer, Rows, Standing, standing, worst_of
from spectral.harness.claim import Finding
from spectral.harness.row import Row
from spectral.harness.rules import WORST_FIRST, Judgement, Verdict
from spectral.harness.subjects import Scope, Subject, each_corpus, printed_for
from spectral.harness.wording import CORPORA, name_of, units_needed, would_decide
from spectral.printed import paper

DECAY, STABILITY, PRINTED = (paper("depth")[part] for part in ("decay", "stability", "depth"))
SAME = 10
"""Depths within this many per cent count as the same: under one layer of the paper's 8."""
MARGIN = 2
"""The same for perplexities."""
WORKING = 4_000
"""The paper's training-free perplexities are all below this."""
NOT_REPRODUCED = "not reproduced"
BEST_RATIOS = (MODES_PER_LAYER * (PRINTED["best"] - 1), MODES_PER_LAYER * PRINTED["best"])
"""The participation ratios that give the printed depth."""

finding = Finding(
    "depth",
    "A formula on a corpus's word statistics gives it one best depth",
    section="Spectral Depth Theory §3 to §6",
    printed="a formula gives 8 layers for Wikipedia, and a training-free model is best at 8",
    order=11,
    headline=True,
    replicates=("wikipedia",),
    figures="spectral.report.figures.depth",
)
printed = printed_for("wikipedia")
corpora = each_corpus("spectrum")
# The paper expects its numbers to differ between corpora, so no other corpus is held to them.
wikipedia = each_corpus("spectrum", where=lambda corpus: corpus.name == "wikipedia")


def wikipedia_and_own(suite: str) -> Scope:
    """For a suite that is shipped for no other corpus."""
    return each_corpus(suite, where=lambda corpus: corpus.key == "wikipedia" or corpus.key not in CORPORA)


@finding.claim("kept", "controlled", corpora, lead=True, quantity="per cent more layers from 400 values")
def test_against_the_cut_off(corpus: Subject) -> Judgement:
    """The formula's depth changes by under 10% when 400 singular values are kept, not the paper's 100."""
    run = corpus.run("spectrum")
    details = {f"layers from {kept}": spectra.formula(run, "kept", kept) for kept in KEPT}
    return rules.within(spectra.change_with_all_values(run), -SAME, SAME).beside(details=details)


@finding.claim("shuffled", "controlled", corpora, lead=True, quantity="per cent more layers when shuffled")
def test_against_shuffled_words(corpus: Subject) -> Judgement:
    """The formula's depth changes by over 10% when the words are shuffled, so that context tells nothing."""
    run = corpus.run("spectrum")
    same = rules.within(spectra.change(run, "bigram", "shuffled"), -SAME, SAME)
    opposite = {Verdict.SUPPORTED: Verdict.REFUTED, Verdict.REFUTED: Verdict.SUPPORTED}
    details = {"layers": spectra.formula(run, "bigram"), "layers, shuffled": spectra.formula(run, "shuffled")}
    return replace(same, verdict=opposite.get(same.verdict, same.verdict)).beside(details=details)


def is_best(run: Run) -> Judgement:
    """A sweep speaks of the paper only if its model, like the paper's, works and gains from depth."""
    curve, predicted = depth.losses(run, "crystal"), depth.predicted(run)
    stacking, least = depth.stacking(curve), curve.perplexity.min()
    judgement = rules.within(depth.regret(curve, predicted), -100, MARGIN)
    gains = {
        "one layer": stacking,
        "no layers": depth.against(run, "crystal", "none"),
        "random layers": depth.against(run, "crystal", "random"),
    }
    faults = [
        f"a stack of our layers is not shown to beat {control}"
        for control, gain in gains.items()
        if rules.direction(gain, -1, MARGIN).verdict != Verdict.SUPPORTED
    ]
    faults += [f"our perplexity is never under {WORKING:,}, as the paper's is"] if least >= WORKING else []
    if faults:
        judgement = rules.inconclusive(judgement.estimate, f"{NOT_REPRODUCED}: {faults[0]}")
    details = {
        "predicted depth": predicted,
        "best depth": curve.best,
        "change from stacking, per cent": stacking.value,
        "least perplexity": least,
        "word counts alone": depth.baseline(run, "unigram"),
    }
    return judgement.beside(details=details)


@finding.claim("optimum", "measured", each_corpus("sweep"), quantity="per cent worse", replicates=())
def test_optimum(corpus: Subject) -> Judgement:
    """In our reconstruction of the model, perplexity at the formula's depth is within 2% of its least."""
    return is_best(corpus.run("sweep"))


@finding.claim("kernel", "measured", wikipedia_and_own("kernel"), quantity="per cent worse", replicates=())
def test_optimum_with_the_authors_kernel(corpus: Subject) -> Judgement:
    """With the embeddings that the authors publish elsewhere, that perplexity is within 2% of its least."""
    return is_best(corpus.run("kernel"))


@finding.claim("tuned", "measured", wikipedia_and_own("tuning"), quantity="per cent spanned", replicates=())
def test_after_tuning(corpus: Subject) -> Judgement:
    """After tuning, depth matters little: perplexity spans under 5% over depths 1 to 16."""
    run = corpus.run("tuning")
    curve = depth.losses(run, "tuned")
    details = {
        "least perplexity": curve.perplexity.min(),
        "word counts alone": depth.baseline(run, "unigram"),
    }
    stated = f"{min(PRINTED['tuned'])} to {max(PRINTED['tuned'])}"
    return rules.within(depth.tuned_spread(curve), 0, 5).beside(stated, details)


@finding.claim(
    "participation", "measured", wikipedia, quantity="singular values that matter, rare words left out"
)
def test_participation_ratio(corpus: Subject) -> Judgement:
    """For words up to two apart, the participation ratio is one that gives 8 layers."""
    estimate = spectra.estimate(participation, corpus.run("spectrum"), "window2")
    return rules.number(estimate, *BEST_RATIOS, null=None).beside(PRINTED["participation_ratio"])


@finding.claim("pooled", "measured", wikipedia, quantity="singular values that matter, rare words as one")
def test_participation_ratio_with_rare_words_pooled(corpus: Subject) -> Judgement:
    """That ratio gives 8 layers if rare words count as one word, a reading picked because it fits."""
    ratio = participation(spectra.whole(corpus.run("spectrum"), "pooled2"))
    layers = predicted_depth(ratio)
    judgement = rules.statement(layers == PRINTED["best"], f"it gives {layers} layers", ratio)
    return judgement.beside(PRINTED["participation_ratio"])


@finding.claim("windows", "measured", corpora, quantity="per cent change at the widest window")
def test_participation_falls(corpus: Subject) -> Judgement:
    """The participation ratio is lower for words up to 20 apart than for words up to two apart."""
    return rules.direction(spectra.change(corpus.run("spectrum"), "window2", "window20"), -1, SAME)


@finding.claim("ratio", "measured", wikipedia, quantity="each singular value over the one before, fitted")
def test_decay(corpus: Subject) -> Judgement:
    """The top 100 singular values fall by the printed factor from each to the next, within 0.005."""
    estimate = spectra.estimate(lambda values: exponential(values).ratio, corpus.run("spectrum"), "bigram")
    return rules.number(estimate, DECAY["ratio"] - 0.005, DECAY["ratio"] + 0.005, 1).beside(DECAY["ratio"])


@finding.claim("segments", "measured", wikipedia, quantity="variation of that decay over quarters, per cent")
def test_segments(corpus: Subject) -> Judgement:
    """The rate of that decay varies by less than 1% over the four quarters of the text."""
    estimate = spectra.variation(corpus.run("spectrum"))
    return rules.number(estimate, 0, STABILITY["cv_limit"], null=None).beside(STABILITY["cv"])


@finding.claim("coverage", "measured", wikipedia, quantity="share of the text in its 4,000 commonest words")
def test_coverage(corpus: Subject) -> Judgement:
    """The 4,000 most frequent words cover the printed share of the text, within 0.01."""
    estimate = spectra.coverage(corpus.run("spectrum"))
    return rules.number(estimate, DECAY["coverage"] - 0.01, 1, null=None).beside(DECAY["coverage"])


@finding.claim("prediction", "paper", printed)
def test_printed_prediction(_: Subject) -> Judgement:
    """The formula, the participation ratio over 3, "exactly predicts" the best depth (§4.2)."""
    ratio, best = PRINTED["participation_ratio"], PRINTED["depths"][np.argmin(PRINTED["crystal"])]
    agreement = rules.statement(predicted_depth(ratio) == best, f"the best printed depth is {best}", best)
    circular = f"both are {best}, but §4.1 derives the divisor from this same result, as {ratio}/{best}"
    agrees = agreement.verdict == Verdict.SUPPORTED
    return rules.inconclusive(agreement.estimate, circular) if agrees else agreement


@finding.claim("recipe", "paper", printed)
def test_printed_recipe(_: Subject) -> Judgement:
    """The recipe of §6.1, which counts adjacent words, gives 8 layers."""
    estimate = spectra.implied_ratio(DECAY["indices"], DECAY["values"])
    least, likely, most = map(predicted_depth, (estimate.low, estimate.value, estimate.high))
    return rules.number(estimate, *BEST_RATIOS, null=None).because(
        f"the singular values printed for adjacent words give about {likely} layers ({least} to {most}, "
        "since most are not printed), and the 8 comes from words up to two apart"
    )


@finding.claim("monotone", "paper", printed)
def test_printed_descent(_: Subject) -> Judgement:
    """Perplexity falls at every step up to 8 layers (§5.3)."""
    steps = pairwise(zip(PRINTED["depths"], PRINTED["crystal"], strict=True))
    rises = [
        f"it rises from {before:,.0f} at {fewer} layers to {after:,.0f} at {more}"
        for (fewer, before), (more, after) in steps
        if more <= PRINTED["best"] and after >= before
    ]
    return rules.statement(not rises, "; ".join(rises) or "every step is down", len(rises))


@finding.claim("retained", "paper", printed)
def test_printed_decay(_: Subject) -> Judgement:
    """Each singular value is about 0.978 of the one before, so the 50th is a third of the first (§3.1)."""
    at = DECAY["indices"].index(49)
    left, fitted = DECAY["values"][at] / DECAY["values"][0], DECAY["ratio"] ** 49
    return rules.statement(0.5 <= fitted / left <= 2, f"the printed 50th is {left:.0%} of the first", left)


@finding.claim("size", "paper", printed)
def test_printed_quarters(_: Subject) -> Judgement:
    """The rate of decay is intrinsic to a corpus: within 1%, whichever part of it is measured (§5.2)."""
    quarters, whole = STABILITY["segment_mean"], DECAY["rate"]
    gap = 100 * abs(quarters / whole - 1)
    reason = f"the quarters' mean, {quarters}, is {gap:.0f}% from the whole text's {whole}"
    return rules.statement(gap <= STABILITY["cv_limit"], reason, gap)


def answer(rows: Rows) -> Answer:
    """A formula for every corpus stands as it does on its worst one, the paper's own first among equals."""
    cuts, shuffles = rows.each("kept", "controlled"), rows.each("shuffled", "controlled")
    pairs = [(cut, shuffle) for cut in cuts for shuffle in shuffles if cut.subject == shuffle.subject]
    if not pairs:
        return Answer(Standing.UNMEASURED, "The tests that decide it were not run: use --claims-corpus.")
    pairs.sort(key=lambda pair: pair[0].kind != "replication")
    cut_off = sum(row.verdict == Verdict.REFUTED for row in cuts)
    tally = f"The cut-off matters on {cut_off} of {len(cuts)} corpora."
    return worst_of(answer_on(rows, *pair, tally if len(pairs) > 1 else "") for pair in pairs)


def answer_on(rows: Rows, cut: Row, shuffle: Row, tally: str) -> Answer:
    """On one corpus. `tally` says how they all fare, where there are several."""

    def own(*parts: str) -> list[Row]:
        return [row for part in parts for row in rows.each(part, "measured") if row.subject == cut.subject]

    sweeps = own("kernel", "optimum")
    rebuilt = next((row for row in sweeps if not row.reason.startswith(NOT_REPRODUCED)), None)
    weaker = min(cut, shuffle, key=lambda row: WORST_FIRST.index(row.verdict))
    verdict = standing(rebuilt.verdict if rebuilt else Verdict.INCONCLUSIVE, weaker.verdict)
    if Verdict.REFUTED in (weaker.verdict, rebuilt and rebuilt.verdict) and verdict != Standing.EXPLAINED:
        verdict = Standing.REFUTED  # Each is a direct test of the formula, and no control of another.

    fewest, usual, most = (f"{cut.detail(f'layers from {kept}'):.0f}" for kept in (KEPT[0], VALUES, KEPT[-1]))
    gives = {
        Verdict.REFUTED: f"{fewest} to {most} layers, depending on an arbitrary cut-off",
        Verdict.INCONCLUSIVE: f"{usual} layers, and {most} with a later cut-off",
        Verdict.SUPPORTED: f"{usual} layers, and a later cut-off hardly matters",
    }[cut.verdict]
    if weaker is shuffle:
        gives = f"{usual} layers, and {shuffle.detail('layers, shuffled'):.0f} for shuffled words"
    formula = f"{f'For {name_of(cut.subject)} it' if tally else 'It'} gives {gives}."
    fits = any(row.verdict == Verdict.SUPPORTED for row in own("participation", "pooled"))
    credit = "One fitted reading gives the published 8." if fits else ""

    if rebuilt:
        model = f"Our rebuilt model is best at depth {rebuilt.detail('best depth'):.0f}."
        needed = would_decide(rebuilt, MARGIN) if rebuilt.interval else "More seeds would decide it."
    elif sweeps:
        model, needed = "We could not rebuild the authors' model.", "Their code would decide it."
    else:
        model, needed = "No model was tested.", "A sweep of depths would decide it: use --claims-corpus."
    if verdict != Standing.INCONCLUSIVE:
        return Answer.of(verdict, formula, credit, tally, model)
    if weaker.verdict == Verdict.INCONCLUSIVE and weaker.interval:
        needed = f"Deciding would take about {units_needed(weaker, SAME) / weaker.n:,.1f} times as much text."
    elif weaker.verdict == Verdict.INCONCLUSIVE:
        needed = "Deciding would take a more varied text."
    return Answer.of(verdict, formula, model, needed)
