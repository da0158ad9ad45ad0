"""The findings on reasoning and recall can come out every way, and no confound alone is ever supported."""

from dataclasses import replace

import numpy as np
import pytest
from planted_phase import CONFOUNDS, LAYERS, in_reasoning, in_responses, model, nothing
from scipy import stats
from spectral.claims import test_compression as compression
from spectral.claims import test_fit as fit
from spectral.claims import test_reversal as reversal
from spectral.claims import test_scaling as scaling
from spectral.claims import test_taxonomy as taxonomy
from spectral.claims import test_valley as valley
from synthetic import answer_of, judge, rows_of, run_of, subject_of

from spectral.findings.phase.compression import OURS, delta
from spectral.harness.subjects import joined

PYTHIAS = ("pythia160m", "pythia410m", "pythia1b")
NOISY = 0.4


def compression_of(effect, **options):
    return {"models": [model(key, effect, **options) for key in PYTHIAS[:2]]}


def reversal_of(effect, **options):
    """The effect has its own sign in the base models, and the other in their fine-tunes."""
    pairs = [
        joined(
            [
                model(f"smol{size}", effect, **options),
                model(f"smolit{size}", lambda span: -effect(span), **options),
            ]
        )
        for size in ("135m", "360m")
    ]
    return {"pairs": pairs}


def scaling_of(effect, **options):
    """The effect grows with size."""
    return {
        "models": [
            model(key, lambda span, at=at: at * effect(span) / 2, **options) for at, key in enumerate(PYTHIAS)
        ]
    }


def taxonomy_of(effect, keys=("pythia1b", "phi2", "smol135m"), **options):
    """The effect has its own sign with RMSNorm, and the other with LayerNorm."""
    signs = {key: 1 if key.startswith("smol") else -1 for key in keys}
    return {
        "models": [model(key, lambda span, key=key: signs[key] * effect(span), **options) for key in keys]
    }


FINDINGS = {
    "compression": (compression, compression_of, in_reasoning),
    "reversal": (reversal, reversal_of, in_reasoning),
    "scaling": (scaling, scaling_of, in_reasoning),
    "taxonomy": (taxonomy, taxonomy_of, in_responses),
}
every_finding = pytest.mark.parametrize(("claims", "subjects", "real"), FINDINGS.values(), ids=FINDINGS)


@every_finding
def test_each_lead_rule_and_each_finding_gives_each_verdict(claims, subjects, real):
    worlds = {
        "supported": subjects(real(-0.3)),
        "refuted": subjects(real(+0.3)),
        "inconclusive": subjects(nothing, noise=NOISY),
    }
    for verdict, world in worlds.items():
        leads = [row for row in rows_of(claims, **world) if row.lead]
        assert {(row.claim, row.basis) for row in leads} == {
            (row.claim, row.basis) for row in leads if row.verdict == verdict
        }
        answer = answer_of(claims, **world)
        assert answer.verdict == verdict and ("would decide it" in answer.text) == (verdict == "inconclusive")


@every_finding
def test_no_effect_at_all_is_refuted(claims, subjects, real):
    assert answer_of(claims, **subjects(nothing)).verdict == "refuted"


@every_finding
@pytest.mark.parametrize("confound", CONFOUNDS)
def test_a_confound_alone_appears_and_is_explained(claims, subjects, real, confound):
    assert answer_of(claims, **subjects(CONFOUNDS[confound](-0.3))).verdict == "explained"


@every_finding
def test_a_real_effect_is_found_against_the_confounds(claims, subjects, real):
    def effect(span):
        return real(-0.4)(span) + sum(confound(0.05)(span) for confound in CONFOUNDS.values())

    assert answer_of(claims, **subjects(effect)).verdict == "supported"


def test_what_the_twin_shows_too_is_in_the_text_whatever_its_scale():
    def by_wording(size):
        return lambda span: size * span.wording

    def verdict(twin):
        models = compression_of(by_wording(-0.2), twin=twin)["models"]
        return judge(compression.test_fixed_texts, joined(models)).verdict

    assert (verdict(nothing), verdict(by_wording(-0.8))) == ("supported", "refuted")


@pytest.mark.parametrize(
    ("test", "subjects"),
    [(compression.test_fixed_texts, compression_of), (taxonomy.test_gap_controlled, taxonomy_of)],
    ids=["compression", "taxonomy"],
)
def test_noise_and_confounds_leave_a_difference_at_about_the_nominal_rate(test, subjects):
    def effect(span):
        return sum(confound(-0.1)(span) for confound in CONFOUNDS.values())

    estimates = [
        judge(test, joined(subjects(effect, noise=0.1, seed=seed)["models"])).estimate for seed in range(40)
    ]
    # At a rate of 5%, more than 6 of 40 happens once in 300 times.
    assert sum(not estimate.low <= 0 <= estimate.high for estimate in estimates) <= 6


def test_a_pool_of_like_models_is_no_surer_than_one():
    run = model("pythia1b", noise=0.1).run("phase")
    assert delta([run] * 7, OURS).high == pytest.approx(delta([run], OURS).high)
    by_type = run[OURS].mean(1).reshape(-1, 3).mean(1)
    expected = stats.ttest_ind(by_type[:13], by_type[13:19], equal_var=False).confidence_interval()
    assert (delta([run], OURS).low, delta([run], OURS).high) == pytest.approx(expected)


def test_a_positive_gap_that_shrinks_is_no_scaling_law():
    shrinking = [model(key, in_reasoning(size)) for key, size in zip(PYTHIAS, (0.4, 0.25, 0.1), strict=True)]
    assert judge(scaling.test_fixed_texts, joined(shrinking)).verdict == "refuted"


def test_one_family_for_each_norm_cannot_support_the_norm():
    answer = answer_of(taxonomy, **taxonomy_of(in_responses(-0.3), keys=("pythia1b", "smol135m")))
    assert answer.verdict == "inconclusive" and "third family" in answer.text


def test_a_rise_with_no_flip_is_no_reversal():
    pair = joined([model("smol135m", in_reasoning(-0.4)), model("smolit135m", in_reasoning(-0.1))])
    assert "does not flip" in answer_of(reversal, pairs=[pair]).text


@pytest.mark.parametrize("claims", [compression, taxonomy])
@pytest.mark.parametrize(("key", "size"), [("mine-0a1b2c3d", -0.3), ("qwenit3b", 0.12), ("qwen7b", 0)])
def test_the_answer_on_one_model_gives_that_models_number(claims, key, size):
    effect = (in_reasoning if claims is compression else in_responses)(size)
    answer = answer_of(claims, [model(key, effect, noise=1e-4)])
    assert f"{size:+.2f}".replace("-", "−").replace("+0.00", "0.00") in answer.text
    assert answer.verdict == (
        "supported" if size < 0 else "refuted" if claims is compression or size else "explained"
    )


def test_the_printed_numbers_are_found_where_they_are_planted_and_nowhere_else():
    def as_printed(span):
        return np.where(span.reasoning, -0.036, 0.428)

    def sizes(effect):
        rows = rows_of(compression, [model("qwen7b", effect)]) + rows_of(fit, [model("qwen7b", effect)])
        return {
            row.claim: row.verdict
            for row in rows
            if row.basis == "measured" and row.printed_value is not None
        }

    found, missed = sizes(as_printed), sizes(nothing)
    assert [found[f"compression.{part}"] for part in ("reasoning", "factual", "size")] == ["supported"] * 3
    assert [missed[f"compression.{part}"] for part in ("factual", "size")] == ["refuted"] * 2
    assert [sizes(lambda span, by=by: by)["fit.size"] for by in (0.04, -0.1)] == ["supported", "refuted"]


def with_valley(depth, untrained_depth, noise=0.01):
    def texts(fall, seed):
        bits = 6 - fall * (np.arange(LAYERS) > 1) + np.random.default_rng(seed).normal(0, noise, (40, LAYERS))
        return run_of({"uncentred_entropy.whole": bits * np.log(2), "kind": np.arange(40).astype(str)})

    return subject_of("smol135m", texts=texts(depth, 0), twins={"texts": texts(untrained_depth, 1)})


@pytest.mark.parametrize(
    ("subject", "verdict"),
    [
        (with_valley(5, 0), "supported"),
        (with_valley(5, 5), "explained"),
        (with_valley(0, 0), "refuted"),
        (with_valley(0.5, 0, noise=8), "inconclusive"),
    ],
)
def test_the_valley_can_come_out_every_way(subject, verdict):
    assert answer_of(valley, [subject]).verdict == verdict


def test_without_its_twin_a_model_is_unmeasured():
    alone = replace(model("pythia1b", in_reasoning(-0.3)), twin=subject_of("none").twin)
    assert answer_of(compression, [alone]).verdict == "unmeasured"
