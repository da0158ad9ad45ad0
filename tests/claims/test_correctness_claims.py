import numpy as np
import pytest
from planted_problems import SPANS, problems_run
from spectral.claims import test_correctness as claims
from synthetic import claims_in, judge, subject_of

from spectral.analysis.estimate import Estimate
from spectral.analysis.folds import out_of_fold, tuned_out_of_fold
from spectral.analysis.permutation import Permuted
from spectral.findings.answers import correctness
from spectral.findings.answers.problems import as_in_paper, before_answer, outcomes, over_baseline
from spectral.harness.permuted import above
from spectral.harness.subjects import Group, Subject

pytestmark = pytest.mark.filterwarnings("error")
DEPTH = np.linspace(0, 1, 30)
ON_ONE_MODEL = [
    c for c in claims_in(claims) if c.basis != "paper" and not c.id.endswith(("mean", "capability"))
]


def run(seed=0, **settings):
    return problems_run(np.random.default_rng(seed), **settings)


def verdicts(problems, ood):
    model = subject_of("qwen7b", problems=problems, ood=ood)
    return {claim.judge.__name__: claim.judge(model).verdict for claim in ON_ONE_MODEL}


def gain_verdict(graded):
    problems = before_answer(graded)
    return above(over_baseline(problems, problems.alpha)).verdict


def lower_when_right(size):
    return lambda facts: -size * facts["right"] * DEPTH


def test_the_papers_story_supports_every_claim():
    found = verdicts(run(signal=lower_when_right(3)), run(1, count=400, signal=lower_when_right(0.2)))
    assert set(found.values()) == {"supported"}, found


def test_plenty_of_noise_refutes_every_claim():
    found = verdicts(run(count=2500, layers=4), run(1, count=4000, layers=4))
    del found["test_gain"]  # Over a baseline at chance, 0.05 is too faint for these problems to rule out.
    del found["test_ood_size"]  # Its band reaches down to chance.
    assert set(found.values()) == {"refuted"}, found


def test_perfect_transfer_refutes_the_modest_printed_one():
    strong = {"signal": lower_when_right(3)}
    model = subject_of("qwen7b", problems=run(**strong), ood=run(1, count=40, **strong))
    assert judge(claims.test_ood_size, model).verdict == "refuted"


def test_noise_beside_a_baseline_that_works_refutes_the_gain():
    assert gain_verdict(run(count=1000, logit=lambda f: f["kind"] - f["length"])) == "refuted"


def test_the_best_layer_of_pure_noise_looks_good_but_not_beside_its_permutations():
    layers = [correctness.by_layer(run(seed)) for seed in range(20)]
    assert np.mean([result.aucs.max() for result in layers]) > 0.57
    assert np.mean([result.best_p for result in layers]) > 0.3


def test_the_rise_with_layer_covers_zero_when_a_weak_signal_is_the_same_in_all():
    runs = (run(seed, count=100, layers=8, signal=lambda facts: 0.12 * facts["right"]) for seed in range(80))
    rises = [correctness.by_layer(flat).rise.estimate for flat in runs]
    assert np.mean([rise.low <= 0 <= rise.high for rise in rises]) >= 0.9


def test_each_permutation_takes_its_own_best_phase():
    chances = [correctness.by_phase(run(seed, count=100, layers=4), 19).best.p for seed in range(60)]
    assert np.mean(chances) == pytest.approx(0.525, abs=0.1)


def test_a_held_out_problem_changes_nothing_that_is_fitted_for_its_fold():
    problems = before_answer(run(signal=lower_when_right(0.5)))
    held = np.flatnonzero(problems.folds == 0)
    alpha, labels = problems.alpha.copy(), problems.labels.copy()
    alpha[held[0]] *= 1000
    labels[held] = ~labels[held]

    def scores(alpha, labels):
        paper = out_of_fold(alpha, labels[None], problems.folds)[0]
        return np.stack([paper, tuned_out_of_fold(alpha, labels, problems.folds)])[:, held[1:]]

    np.testing.assert_allclose(scores(alpha, labels), scores(problems.alpha, problems.labels))


@pytest.mark.parametrize("where", [np.arange(30) == 20, np.arange(30) >= 23])
def test_a_signal_in_one_layer_or_one_phase_is_found_beside_a_strong_baseline(where):
    settings = {"logit": lambda f: f["kind"] - f["length"], "signal": lambda f: f["right"] * where}
    assert [gain_verdict(run(seed, **settings)) for seed in range(3)] == ["supported"] * 3


@pytest.mark.parametrize(
    "cause",
    [
        lambda f: f["kind"] - f["length"],
        lambda f: 2 * f["kind"] * f["length"],
        lambda f: 1.5 * (f["length"] ** 2 - 1),
        lambda f: 1.5 * f["confidence"],
    ],
    ids=["type and length", "type times length", "a curve in length", "confidence"],
)
def test_what_the_baselines_inputs_explain_is_not_credited_to_alpha(cause):
    runs = [run(seed, logit=cause, signal=lambda f: 3 * cause(f)) for seed in range(8)]
    assert min(correctness.by_phase(proxy, 0).best.estimate.value for proxy in runs) > 0.7
    assert [gain_verdict(proxy) for proxy in runs].count("supported") <= 1


def test_alpha_after_the_answer_counts_only_in_the_papers_protocol():
    rng = np.random.default_rng(1)
    earlier = {f"alpha.{span}": rng.normal(size=(200, 30)) for span in SPANS[2:]}
    model = subject_of("qwen7b", problems=run(signal=lower_when_right(3), **earlier))
    assert judge(claims.test_auc, model).verdict == "supported"
    assert judge(claims.test_gain, model).verdict != "supported"


def test_responses_with_no_answer_are_counted_apart_and_teach_alpha_nothing():
    noise = run()
    silent = (noise["correct"] == 0) & (np.arange(200) % 3 > 0)
    telling = {f"alpha.{span}": noise[f"alpha.{span}"] + silent[:, None] for span in SPANS}
    cut_off = np.arange(200) < 50
    leaky = run(parsed=~silent, cut_off=cut_off, **telling)
    assert len(before_answer(leaky).labels) == 200 - silent.sum()
    assert correctness.by_phase(leaky, 0).best.estimate.low > 0.6
    assert gain_verdict(leaky) != "supported"
    counts = outcomes(leaky)
    assert (sum(counts.values()), counts["no answer found"]) == (200, silent.sum())
    assert counts["wrong, and cut off"] == ((noise["correct"] == 0) & ~silent & cut_off).sum()


def test_an_answer_given_at_once_leaks_nothing_through_a_missing_span():
    noise = run()
    at_once = (noise["correct"] == 1) & (np.arange(200) % 3 > 0)
    span = np.where(at_once[:, None], np.nan, noise["alpha.whole"] + 1)
    leaky = run(
        answer_start=np.where(at_once, 0, noise["answer_start"]), **{"alpha.whole_before_answer": span}
    )
    assert gain_verdict(leaky) != "supported"


def test_a_users_own_labels_and_one_task_type_are_enough():
    own = run(types=1, signal=lower_when_right(1), parsed=np.zeros(200, bool))
    assert gain_verdict(own) == "supported"


def test_ungraded_tasks_are_left_out():
    assert len(as_in_paper(run(correct=np.resize([1, 0, -1, 0], 200))).labels) == 150


@pytest.mark.parametrize(
    "settings",
    [
        {"correct": np.zeros(200, np.int8)},
        {"correct": np.ones(200, np.int8)},
        {"correct": np.full(200, -1)},
        {"correct": (np.arange(200) < 1).astype(np.int8)},
        {"count": 1},
        {f"alpha.{span}": np.full((200, 30), np.nan) for span in SPANS},
    ],
    ids=["all wrong", "all right", "ungraded", "one right", "one task", "no α"],
)
def test_degenerate_runs_are_inconclusive_and_never_one_half(settings):
    model = subject_of("qwen7b", problems=run(**settings), ood=run(1, count=40))
    for claim in ON_ONE_MODEL:
        judgement = claim.judge(model)
        assert (judgement.verdict, judgement.estimate.has_interval) == ("inconclusive", False)
        assert judgement.estimate.value != 0.5
        assert judgement.reason


@pytest.mark.parametrize("correct", [np.zeros(40, np.int8), np.full(40, -1)])
def test_one_class_out_of_distribution_is_inconclusive(correct):
    model = subject_of("qwen7b", problems=run(), ood=run(1, count=40, correct=correct))
    assert judge(claims.test_ood, model).verdict == "inconclusive"


@pytest.mark.parametrize(("layers", "count"), [(1, 60), (2, 60), (3, 16)])
def test_tiny_models_and_runs_are_judged(layers, count):
    settings = {"layers": layers, "correct": np.resize([0, 1], count), "count": count}
    assert verdicts(run(**settings), run(1, **settings))["test_gain"] != "supported"


def test_an_interval_alone_does_not_support():
    estimate = Estimate(0.1, 0.02, 0.18)
    assert above(Permuted(estimate, 0.02)).verdict == "supported"
    assert above(Permuted(estimate, 0.03)).verdict == "inconclusive"


def group(sizes):
    members = []
    for at, (key, size) in enumerate(zip(claims.SCORED, sizes, strict=True)):
        problems = run(
            at, layers=4, logit=lambda _, at=at: at / 2 - 1, signal=lambda f, size=size: size * f["right"]
        )
        members.append(subject_of(key, problems=problems))
    return Group("five", tuple(members))


@pytest.mark.parametrize(
    ("sizes", "capability", "mean"),
    [
        ((0.1, 0.2, 0.3, 0.4, 0.55), "supported", "refuted"),
        ((2.5, 1.6, 1.3, 1.1, 0.9), "refuted", "supported"),
        ((3, 0.2, 3, 3, 1), "inconclusive", "inconclusive"),
    ],
)
def test_claims_across_models(sizes, capability, mean):
    models = group(sizes)
    assert [judge(test, models).verdict for test in (claims.test_capability, claims.test_mean)] == [
        capability,
        mean,
    ]


def test_the_audit_recomputes_the_tables():
    mean = judge(claims.test_printed_mean, Subject("table4"))
    assert (mean.verdict, mean.details["without that model"]) == ("supported", pytest.approx(0.9722))
    assert judge(claims.test_printed_lower, Subject("table7")).estimate.value == 4
    assert judge(claims.test_printed_capability, Subject("table4")).estimate.value == 2
    assert judge(claims.test_printed_ood_sign, Subject("qwen7b")).verdict == "refuted"
    assert judge(claims.test_printed_perfect_layer, Subject("qwen7b")).verdict == "refuted"
    overall = [judge(claims.test_printed_ood_overall, Subject(key)).verdict for key in ("qwen7b", "qwen3b")]
    assert overall == ["supported", "refuted"]
