import numpy as np
import pytest
from planted_dynamics import PROMPT, changes, distances, dynamics_run
from scipy.optimize import curve_fit
from spectral.claims import test_cascade as claims
from synthetic import claims_in, judge, subject_of

from spectral.findings.dynamics import cascade
from spectral.harness.subjects import Subject

pytestmark = pytest.mark.filterwarnings("error")
APART = distances(36)
FLAT = np.where(APART, 0.6, 1)


def falling(tau):
    return np.exp(-APART / tau)


def planted(reasoning, factual=None, shuffled=FLAT, *, counts=(12, 8), tokens=300, seed=0):
    rng = np.random.default_rng(seed)
    truths = [reasoning] * counts[0] + [reasoning if factual is None else factual] * counts[1]
    real = [changes(rng, truth, PROMPT + tokens) for truth in truths]
    others = [changes(rng, shuffled, PROMPT + tokens) for _ in truths]
    return dynamics_run(real, shuffled=others, reasoning=counts[0])


def verdict(test, run):
    return judge(test, subject_of("qwenit3b", dynamics=run)).verdict


def test_target_layers_are_the_papers_at_any_size():
    assert cascade.target_layers(36).tolist() == [0, 9, 18, 27, 35]
    assert cascade.target_layers(16).tolist() == [0, 4, 8, 12, 15]
    assert cascade.target_layers(2).tolist() == [0, 1]


def test_correlations_are_pearsons_over_the_response_where_both_layers_have_a_value():
    run = planted(falling(20), counts=(1, 0))
    run["track"][0, 0, 100:120] = np.nan
    for inside, start in ((False, PROMPT - 1), (True, PROMPT + 9)):
        first, second = np.diff(run["track"][0, [0, 9], start:].astype(float))
        known = np.isfinite(first)
        expected = np.corrcoef(first[known], second[known])[0, 1]
        assert cascade.layer_pairs(run, inside=inside).rho[0, 0] == pytest.approx(expected)


@pytest.mark.parametrize("tau", [3, 20, 200])
def test_the_exponential_and_its_error_are_scipys(tau):
    distance = APART[np.triu_indices(36, 1)]
    rho = 0.9 * np.exp(-distance / tau) + np.random.default_rng(0).normal(0, 0.05, len(distance))
    best, covariance = curve_fit(lambda d, a, t: a * np.exp(-d / t), distance, rho, (1, tau))
    curve = cascade.fit_exponential(distance, rho)
    assert (curve.amplitude, 1 / curve.rate) == pytest.approx(best, rel=1e-4)
    assert cascade.tau_error(distance, rho, curve) == pytest.approx(covariance[1, 1] ** 0.5, rel=1e-3)


def test_a_planted_tau_is_covered_about_95_times_in_100():
    """Generations differ in amplitude, as real ones do, which an interval over tokens or pairs would miss."""
    rng, apart = np.random.default_rng(0), distances(5)
    estimates = []
    for _ in range(200):
        truths = [np.where(apart, size * np.exp(-apart / 2.2), 1) for size in rng.uniform(0.6, 1, 20)]
        run = dynamics_run([changes(rng, truth, PROMPT + 150) for truth in truths])
        estimates.append(cascade.tau(cascade.layer_pairs(run)))
    assert 0.91 <= np.mean([e.low <= 2.2 <= e.high for e in estimates]) <= 0.985
    assert np.mean([e.value for e in estimates]) == pytest.approx(2.2, rel=0.02)


def test_a_true_cascade_supports_every_claim():
    run = planted(falling(17), falling(25))
    judged = [claim for claim in claims_in(claims) if claim.basis != "paper"]
    assert {claim.judge(subject_of("qwenit3b", dynamics=run)).verdict for claim in judged} == {"supported"}


def test_equal_correlation_at_every_distance_refutes_every_claim():
    run = planted(FLAT)
    judged = [claim for claim in claims_in(claims) if claim.basis != "paper"]
    assert {claim.judge(subject_of("qwenit3b", dynamics=run)).verdict for claim in judged} == {"refuted"}


def test_a_fall_that_survives_shuffling_is_not_credited_to_the_order_of_tokens():
    run = planted(falling(20), shuffled=falling(20))
    assert verdict(claims.test_falloff, run) == "supported"
    assert verdict(claims.test_beyond_shuffled, run) == "refuted"


def test_a_straight_fall_is_not_called_exponential():
    assert verdict(claims.test_exponential, planted(1 - APART / 36)) == "refuted"


def test_another_tau_is_refuted():
    assert verdict(claims.test_tau, planted(falling(8))) == "refuted"


def test_decoupling_that_comes_from_the_prompts_last_windows_fails_the_control():
    rng = np.random.default_rng(0)
    real = np.array([changes(rng, falling(20), PROMPT + 500) for _ in range(20)])
    real[12:, :, PROMPT + 2] += 30
    run = dynamics_run(real)
    assert verdict(claims.test_decoupling, run) == "supported"
    assert verdict(claims.test_decoupling_inside, run) == "refuted"


@pytest.mark.parametrize(
    "shape", [(1, 36, 99), (20, 1, 99), (20, 2, 99), (20, 36, PROMPT + 5), (20, 36, PROMPT)]
)
def test_too_little_is_inconclusive_with_a_reason(shape):
    model = subject_of("qwenit3b", dynamics=dynamics_run(np.random.default_rng(0).normal(size=shape)))
    for claim in claims_in(claims):
        if claim.basis != "paper":
            judgement = claim.judge(model)
            assert judgement.verdict == "inconclusive"
            assert judgement.reason


def test_the_audit_recomputes_table_3():
    model = Subject("qwenit3b")
    tau = judge(claims.test_printed_tau, model)
    assert tau.verdict == "inconclusive"
    assert [tau.estimate.value, *tau.details.values()] == pytest.approx(
        [22.55, 12.14, 19.93, 19.71, 7.83], abs=0.01
    )
    assert judge(claims.test_printed_correlation, model).estimate.value == pytest.approx(-0.821, abs=1e-3)
    assert judge(claims.test_printed_significance, model).details["p on ten pairs"] == pytest.approx(
        0.019, abs=5e-4
    )
    assert judge(claims.test_printed_decoupling, model).estimate.value == pytest.approx(-0.0795)
    assert judge(claims.test_printed_adjacent, model).verdict == "refuted"
