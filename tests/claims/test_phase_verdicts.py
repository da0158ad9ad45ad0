"""Each claim on the phase suite can come out every way, and the controls tell an effect from a confound."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from planted_phase import LENGTHS, by_length, group, in_reasoning, model
from spectral.claims import test_compression as compression
from spectral.claims import test_fit as fit
from spectral.claims import test_profiles as profiles
from spectral.claims import test_reversal as reversal
from spectral.claims import test_scaling as scaling
from spectral.claims import test_taxonomy as taxonomy
from synthetic import claims_in, judge, subject_of

from spectral.evidence.spans import Landmarks
from spectral.harness.subjects import Subject, Unmeasured, each_ladder, joined
from spectral.models.registry import MODELS

QWEN = scaling.QWEN.split("+")


def fading(early, late):
    return lambda span: span.reasoning * np.where(span.depth < 0.6, early, late)


def pair(base, tuned, **options):
    return group({"qwen3b": base, "qwenit3b": tuned}, **options)


def family(slope, scatter=0.002, **options):
    deltas = slope * np.log([MODELS[key].billions for key in QWEN]) + scatter * np.array([1, -1, 1, -1])
    return group(dict(zip(QWEN, map(in_reasoning, deltas), strict=True)), **options)


def shifted(key, size, **options):
    return model(key, lambda span: size * span.response, **options)


# For each finding, subjects on which all of its claims are supported, refuted and inconclusive,
# and a way to make a subject from any options.
WORLDS = {
    compression: (
        model("pythia1b", fading(-0.16, -0.06)),
        model("pythia1b", fading(0.1, 0.4)),
        model("pythia1b", noise=1),
        lambda **options: model("pythia1b", **options),
    ),
    reversal: (
        pair(fading(-0.4, -0.2), fading(0.15, 0.1)),
        pair(in_reasoning(0.2), in_reasoning(-0.2)),
        pair(in_reasoning(0), in_reasoning(0), noise=1),
        lambda **options: group(dict.fromkeys(["qwen3b", "qwenit3b"], options.pop("effect")), **options),
    ),
    taxonomy: (
        shifted("pythia1b", 0.49),
        shifted("pythia1b", -0.3),
        shifted("pythia1b", 0.2, noise=1),
        lambda **options: model("pythia1b", **options),
    ),
    scaling: (
        family(-0.074),
        family(+0.074),
        family(-0.074, scatter=0.2),
        lambda **options: group(dict.fromkeys(QWEN, options.pop("effect")), **options),
    ),
    fit: (
        model("pythia1b", lambda span: 0.03),
        model("pythia1b", lambda span: -0.1),
        model("pythia1b", lambda span: -0.05, noise=0.2),
        lambda **options: model("pythia1b", **options),
    ),
    profiles: (
        model("pythia1b", lambda span: span.depth),
        model("pythia1b", lambda span: -span.depth),
        model("pythia1b", noise=1),
        lambda **options: model("pythia1b", **options),
    ),
}
CLAIMS = [
    pytest.param(claim, worlds, id=f"{claim.id}-{claim.basis}")
    for module, worlds in WORLDS.items()
    for claim in claims_in(module)
    if claim.basis != "paper"
]
DEGENERATE = {
    "one task": {"keep": slice(1)},
    "one type of each category": {"keep": [0, 26, 38]},
    "no factual tasks": {"keep": slice(26)},
    "all NaN": {"effect": lambda span: math.nan},
    "one layer": {"layers": 1},
    "two layers": {"layers": 2},
    "no variation": {"noise": 0},
    "no responses": {"lengths": dict.fromkeys(LENGTHS, Landmarks(0, 3, 0, 0, 0))},
}


@pytest.mark.parametrize(("claim", "worlds"), CLAIMS)
def test_a_claim_can_come_out_every_way(claim, worlds):
    assert [claim.judge(subject).verdict for subject in worlds[:3]] == [
        "supported",
        "refuted",
        "inconclusive",
    ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", DEGENERATE)
@pytest.mark.parametrize("module", WORLDS, ids=lambda module: module.finding.id)
def test_degenerate_runs_get_a_verdict_with_a_reason(module, case):
    subject = WORLDS[module][3](**{"effect": in_reasoning(0)} | DEGENERATE[case])
    for claim in claims_in(module):
        if claim.basis != "paper":
            judgement = claim.judge(subject)
            assert judgement.reason
            assert judgement.verdict == "inconclusive" or case not in ("one task", "all NaN")


def verdicts(measured, controlled, subject):
    return judge(measured, subject).verdict, judge(controlled, subject).verdict


LOOPING = {"factual": Landmarks(2, 12, 200, 30, 200)}


@pytest.mark.parametrize(
    ("effect", "lengths", "controlled"),
    [
        (by_length(-0.2), None, "refuted"),
        (lambda span: 0.3 * span.loops, LOOPING, "refuted"),
        (lambda span: 20 * span.first_token / span.tokens, None, "refuted"),
        (lambda span: -0.2 * span.reasoning + by_length(-0.2)(span), LOOPING, "supported"),
    ],
    ids=["length", "loops", "first token", "real"],
)
def test_only_real_compression_survives_the_controls(effect, lengths, controlled):
    subject = model("smol135m", effect, lengths=lengths)
    found = verdicts(compression.test_sign, compression.test_sign_controlled, subject)
    assert found == ("supported", controlled)


@pytest.mark.parametrize(
    ("effect", "controlled"),
    [
        (by_length(0.2), "refuted"),
        (lambda span: 0.5 * span.loops, "refuted"),
        (lambda span: -0.3 * span.first_token, "refuted"),
        (lambda span: 0.3 * span.response, "supported"),
    ],
    ids=["length", "loops", "first token", "real"],
)
def test_only_a_real_shift_survives_the_controls(effect, controlled):
    subject = model("pythia1b", effect, lengths=dict.fromkeys(LENGTHS, LOOPING["factual"]))
    assert verdicts(taxonomy.test_norm, taxonomy.test_norm_controlled, subject) == ("supported", controlled)


def test_a_reversal_made_of_answer_lengths_fails_the_control():
    rambling = {"factual": Landmarks(2, 12, 600, 600, 600)}
    members = [model("a", by_length(0.2), lengths=rambling), model("b", by_length(0.2), noise=0.02)]
    found = verdicts(reversal.test_flip, reversal.test_flip_controlled, joined(members))
    assert found == ("supported", "refuted")


def test_the_same_text_control_reads_the_texts_suite():
    own, read = pair(in_reasoning(-0.3), in_reasoning(0.2)), pair(in_reasoning(-0.3), in_reasoning(-0.3))
    both = joined(
        subject_of(a.key, phase=a.run("phase"), texts=b.run("texts"))
        for a, b in zip(own.members, read.members, strict=True)
    )
    assert verdicts(reversal.test_flip, reversal.test_flip_on_the_same_text, both) == ("supported", "refuted")
    assert verdicts(reversal.test_rise, reversal.test_rise_on_the_same_text, both) == ("supported", "refuted")


def test_a_slope_made_of_lengths_fails_the_control():
    members = []
    for at, key in enumerate(QWEN):
        tokens = round(250 * MODELS[key].billions)
        lengths = {"factual": Landmarks(2, 12, tokens, tokens, tokens)}
        effect = lambda span, at=at: by_length(0.1)(span) + 0.001 * (-1) ** at * span.reasoning  # noqa: E731
        members.append(model(key, effect, lengths=lengths))
    found = verdicts(scaling.test_slope, scaling.test_slope_controlled, joined(members))
    assert found == ("supported", "refuted")


def test_three_sizes_give_a_slope_but_cannot_spare_one_and_two_give_nothing():
    members = family(-0.2).members
    (three,) = each_ladder(SimpleNamespace(models=[*members[:3], Subject("qwen7b", expected=False)]))
    assert three.key == "qwen0p5b+qwen1p5b+qwen3b", "a row names only the models that it rests on"
    found = verdicts(scaling.test_slope, scaling.test_slope_without_each_model, three)
    assert found == ("supported", "inconclusive")
    with pytest.raises(Unmeasured, match="qwen3b or qwen7b"):
        judge(scaling.test_slope, joined([*members[:2], subject_of("qwen3b"), subject_of("qwen7b")]))


@pytest.mark.parametrize(
    ("key", "whole", "response"),
    [
        ("qwen7b", -1, +1),
        ("qwenit3b", +1, +1),
        ("tinyllama", -1, -1),
        ("smolit135m@quick", +1, None),
        ("smol135m", -1, None),
        ("my-model", -1, None),
    ],
)
def test_the_claimed_sign_is_that_of_the_model_and_span(key, whole, response):
    for test, sign in ((compression.test_sign, whole), (compression.test_response_sign, response)):
        if sign:
            assert judge(test, model(key, in_reasoning(0.3 * sign))).verdict == "supported"
            assert judge(test, model(key, in_reasoning(-0.3 * sign))).verdict == "refuted"


def test_finding_a_printed_null_again_does_not_refute_it():
    phi = model("phi3p5", in_reasoning(0.009))
    assert verdicts(compression.test_sign, compression.test_size, phi) == ("inconclusive", "supported")
    assert judge(taxonomy.test_size, shifted("deepseek1p5b", 0.013)).verdict == "supported"


@pytest.mark.parametrize(
    ("norm", "shift", "verdict"),
    [
        ("RMSNorm", -0.4, "supported"),
        ("RMSNorm", 0.0, "supported"),
        ("RMSNorm", 0.4, "refuted"),
        ("LayerNorm", 0.07, "refuted"),
        (None, 0.4, "inconclusive"),
    ],
)
def test_the_norm_is_the_runs_own(norm, shift, verdict):
    assert judge(taxonomy.test_norm, shifted("pythia1b", shift, norm=norm)).verdict == verdict


@pytest.mark.parametrize(("key", "own"), [("qwen7b", -0.4), ("deepseek1p5b", 0.0), ("tinyllama", 0.4)])
@pytest.mark.parametrize("shift", [-0.4, 0.0, 0.4])
def test_a_model_is_in_one_regime_only(key, own, shift):
    verdict = judge(taxonomy.test_regime, shifted(key, shift)).verdict
    assert verdict == ("supported" if shift == own else "refuted")


SHAPES = {
    "dips": lambda span: abs(span.depth - 0.5),
    "rises": lambda span: span.depth,
    "flat": lambda span: 0,
}


@pytest.mark.parametrize(
    ("key", "own"), [("qwen7b", "dips"), ("phi2", "dips"), ("tinyllama", "rises"), ("deepseek1p5b", "flat")]
)
@pytest.mark.parametrize("shape", SHAPES)
def test_a_family_has_one_shape_only(key, own, shape):
    verdict = judge(profiles.test_shape, model(key, SHAPES[shape])).verdict
    assert verdict == ("supported" if shape == own else "refuted")
