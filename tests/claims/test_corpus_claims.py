"""Every measured and controlled claim about corpora can be supported, refuted and left inconclusive."""

import numpy as np
import pytest
from spectral.claims import test_decay, test_depth, test_stability
from synthetic import claims_in, judge, run_of, subject_of

from spectral.corpus.protocol import BASELINES, PARTS
from spectral.corpus.variants import VARIANTS
from spectral.evidence.format import join
from spectral.findings.corpora import depth
from spectral.harness.claim import declared
from spectral.harness.subjects import Group
from spectral.printed import paper

DEPTHS = np.array([1, 2, 4, 6, 8, 12, 16])
WOBBLE = np.array([1, -1, 0.5, -0.5, 0])


def spectrum_run(rate=0.022, power=0.0, noise=1e-4, coverage=0.99, shaky=None, **factors):
    """S[n] = exp(−rate·n)·(n + 1)^−power. A factor scales the rate of a variant, or of `in<parts>`.

    `noise` moves the rate and the power of each part, in the `shaky` variant or in all.
    """
    parts = {"whole": 1, "without": 4} | {f"1/{count}": count for count in PARTS}
    rows = []
    for variant in VARIANTS:
        for part, count in parts.items():
            for at in range(count):
                shift = (
                    0
                    if part == "whole"
                    else WOBBLE[at * 4 // count] * (noise if shaky in (None, variant) else 0)
                )
                factor = factors.get(variant, 1) * factors.get(part.replace("1/", "in"), 1)
                n = np.arange(VARIANTS[variant].values)
                values = np.exp(-rate * factor * np.exp(shift) * n) * (n + 1.0) ** -max(
                    power + (power > 0) * shift, 0
                )
                rows.append((variant, part, coverage + shift, values[None]))
    variant, part, covered, values = zip(*rows, strict=True)
    return run_of({"variant": variant, "part": part, "coverage": covered, "singular_values": join(values)})


def sweep_run(best=8, level=3000, steep=0.1, noise=1e-3, control=9000, tuned=False):
    """Its spectrum predicts depth 8, and its loss is least at `best`."""
    rows = [(model, 0, 0, np.full(5, np.log(control))) for model in BASELINES]
    for seed in range(5):
        for at, layers in enumerate(DEPTHS):
            wobble = noise * np.roll(WOBBLE, at)
            loss = (
                np.log(level)
                + steep * abs(np.log2(layers / best))
                + (wobble if tuned else np.full(5, wobble[seed]))
            )
            rows += [(model, seed, layers, loss) for model in (["tuned"] if tuned else ["crystal", "weak"])]
            rows.append(("random", seed, layers, np.full(5, np.log(control))))
    arrays = dict(zip(("model", "seed", "depth", "loss"), zip(*rows, strict=True), strict=True))
    return run_of(arrays | {"singular_values": np.ones((2, 23))})


def spectral(**settings):
    return lambda: subject_of("wikipedia", spectrum=spectrum_run(**settings))


def swept(**settings):
    return lambda: subject_of(
        "wikipedia", sweep=sweep_run(**settings), tuning=sweep_run(**settings, tuned=True)
    )


def code(rate=0.022, noise=1e-3, best=4, wobble=0.08):
    def group():
        prose = [
            subject_of(key, spectrum=spectrum_run(), sweep=sweep_run(best=4)) for key in test_depth.PROSE
        ]
        runs = {"spectrum": spectrum_run(rate, noise=noise), "sweep": sweep_run(best=best, noise=wobble)}
        return Group("code-and-prose", (subject_of("stdlib", **runs), *prose))

    return group


OPTIMUM = swept(), swept(best=2), swept(best=6, noise=0.06)
MODES = code(rate=0.005), code(rate=0.05), code(noise=0.2)
CASES = {
    test_decay.test_lambda: (spectral(), spectral(rate=0.05), spectral(rate=0.03, noise=0.2)),
    test_decay.test_exponential: (
        spectral(power=0.1),
        spectral(rate=-0.012, power=1),
        spectral(rate=-0.012, power=1, noise=0.5),
    ),
    test_decay.test_knee: (spectral(power=1), spectral(), spectral(power=0.1, noise=0.1)),
    test_decay.test_participation_ratio: (spectral(rate=0.09), spectral(), spectral(rate=0.07, noise=0.1)),
    test_decay.test_coverage: (spectral(), spectral(coverage=0.85), spectral(coverage=0.97, noise=0.01)),
    test_decay.test_growth: (
        spectral(in16=4, in8=2),
        spectral(in16=0.5, noise=0.1),
        spectral(in16=1.2, noise=2),
    ),
    test_decay.test_against_a_power_law: (
        spectral(power=0.1),
        spectral(rate=0.002, power=1),
        spectral(rate=0.015, power=1, noise=0.5),
    ),
    test_decay.test_against_shuffled_words: (
        spectral(shuffled=0.5),
        spectral(shaky="bigram"),
        spectral(noise=0.2, shaky="bigram"),
    ),
    test_decay.test_against_more_values: (spectral(rate=0.05), spectral(rate=0.005), spectral(noise=0.2)),
    test_stability.test_segments: (spectral(), spectral(noise=0.1), spectral(noise=0.014)),
    test_stability.test_windows: (
        spectral(window2=1.001, shaky="window2"),
        spectral(window2=1.1, shaky="window2"),
        spectral(window2=1.02, noise=0.01, shaky="window2"),
    ),
    test_stability.test_vocabulary: (
        spectral(cover95=1.001, shaky="cover95"),
        spectral(cover95=1.1, shaky="cover95"),
        spectral(cover95=1.02, noise=0.01, shaky="cover95"),
    ),
    test_stability.test_participation_falls: (
        spectral(window20=2),
        spectral(window2=2),
        spectral(noise=0.2, shaky="window2"),
    ),
    test_stability.test_size: (spectral(), spectral(in4=0.85), spectral(in4=0.98, noise=0.05)),
    test_stability.test_word_order: (
        spectral(shuffled=0.8, shaky="bigram"),
        spectral(shaky="bigram"),
        spectral(noise=0.1, shaky="bigram"),
    ),
    test_depth.test_optimum: OPTIMUM,
    test_depth.test_optimum_from_window_2: OPTIMUM,
    test_depth.test_optimum_with_weaker_layers: OPTIMUM,
    test_depth.test_excess_layers: (swept(), swept(best=16), swept(steep=0.01, noise=0.05)),
    test_depth.test_after_tuning: (swept(steep=0.005), swept(), swept(steep=0.03, noise=0.1)),
    test_depth.test_layers_help: (swept(), swept(control=2900), swept(control=3050, noise=0.05)),
    test_depth.test_code_has_more_modes: MODES,
    test_depth.test_code_has_more_modes_with_its_symbols: MODES,
    test_depth.test_code_needs_more_layers: (code(best=16), code(best=1), code(wobble=0.2)),
}


def test_every_claim_has_a_case():
    claims = [claim for module in (test_decay, test_stability, test_depth) for claim in claims_in(module)]
    assert {claim for claim in claims if claim.basis != "paper"} == {declared(test) for test in CASES}


@pytest.mark.parametrize("test", CASES, ids=lambda test: f"{declared(test).id}-{declared(test).basis}")
def test_each_verdict_is_reachable(test):
    judgements = [judge(test, subject()) for subject in CASES[test]]
    assert [judgement.verdict for judgement in judgements] == ["supported", "refuted", "inconclusive"]


@pytest.mark.parametrize(
    ("settings", "reason"), [({"level": 5000}, "not under 4,000"), ({"control": 2900}, "not shown to beat")]
)
@pytest.mark.parametrize("best", [2, 8])
def test_a_poor_model_decides_nothing(settings, reason, best):
    judgement = judge(test_depth.test_optimum, swept(best=best, **settings)())
    assert judgement.verdict == "inconclusive"
    assert reason in judgement.reason


def test_a_refutation_names_another_reading_that_gives_the_printed_ratio():
    judgement = judge(test_decay.test_participation_ratio, spectral(pooled2=4)())
    assert judgement.verdict == "refuted"
    assert "rare words pooled" in judgement.reason


def test_a_flat_spectrum_gives_verdicts_and_no_crash():
    subject = spectral(rate=0)()
    claims = [claim for claim in claims_in(test_stability) if claim.basis != "paper"]
    assert {claim.judge(subject).verdict for claim in claims} == {"inconclusive"}


def test_regret_is_not_inflated_by_choosing_the_luckiest_depth():
    noise = np.random.default_rng(0).normal(0, 0.01, (400, 5, len(DEPTHS), 1))
    regrets = [depth.regret(depth.Losses(DEPTHS, losses), 8).value for losses in noise]
    assert abs(np.mean(regrets)) < 0.15


def test_growth_recovers_a_planted_exponent():
    estimate = judge(test_decay.test_growth, spectral(rate=0.1, in8=2**0.5, in16=2)()).estimate
    assert estimate.value == pytest.approx(0.5, abs=0.01)


def test_the_curve_through_the_printed_table_is_the_printed_one():
    printed = paper("depth")["depth"]
    curve = depth.fit_curve(printed["depths"], printed["crystal"])
    assert curve.rate == pytest.approx(printed["curve"]["rate"], abs=0.001)
    assert curve.optimum(16) == pytest.approx(printed["curve"]["optimum"], abs=0.05)
