import numpy as np
import pytest
from planted_dynamics import PROMPT, dynamics_run, text
from spectral.claims import test_punctuation as claims
from synthetic import claims_in, judge, subject_of

from spectral.findings.dynamics import punctuation
from spectral.findings.dynamics.generations import before_loops

pytestmark = pytest.mark.filterwarnings("error")
STEPS, ALIKE = ["\n\n", " ="], ["\n", " +"]


def planted(*, at=(), size=4, echo=False, onset=0, shape=(20, 6, 400), seed=0):
    """|∇α| is `size` times as large on the tokens `at`, and over the first `onset` tokens."""
    rng = np.random.default_rng(seed)
    count, layers, tokens = shape
    pieces = np.array([text(rng, tokens) for _ in range(count)])
    large = np.isin(pieces, at)
    if echo:
        large[:, 10:] |= large[:, :-10].copy()
    large[:, :onset] = True
    real = rng.normal(size=(count, layers, PROMPT + tokens))
    real[..., PROMPT:] *= np.where(large, size, 1)[:, None]
    return dynamics_run(real, pieces)


def verdicts(run):
    model = subject_of("qwenit3b", dynamics=run)
    return {claim.judge.__name__: claim.judge(model).verdict for claim in claims_in(claims)}


def test_planted_punctuation_supports_every_claim():
    assert set(verdicts(planted(at=STEPS, onset=25)).values()) == {"supported"}


def test_noise_refutes_every_claim():
    assert set(verdicts(planted(shape=(60, 12, 400))).values()) == {"refuted"}


def test_noise_with_slow_swells_is_seldom_supported():
    supported = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        swell = np.exp(np.repeat(rng.normal(size=(12, 1, 17)), 10, axis=-1))
        run = dynamics_run(
            swell * rng.normal(size=(12, 2, 170)), [text(rng, 150) for _ in range(12)], reasoning=12
        )
        supported += punctuation.at_boundaries(run).p <= 0.025
    assert supported <= 5


def test_the_ratio_is_the_planted_one():
    run = planted(at=STEPS)
    assert punctuation.at_boundaries(run, exact=True).estimate.value == pytest.approx(4, rel=0.05)
    assert punctuation.at_boundaries(run).estimate.value == pytest.approx(2, rel=0.05)


def test_spikes_at_all_such_tokens_are_not_credited_to_steps():
    found = verdicts(planted(at=STEPS + ALIKE))
    assert (found["test_boundaries"], found["test_steps"]) == ("supported", "refuted")


def test_an_odd_token_that_moves_alpha_as_much_on_leaving_fails_the_echo():
    found = verdicts(planted(at=STEPS, echo=True))
    assert (found["test_boundaries"], found["test_echo"]) == ("supported", "refuted")


def test_an_onset_confined_to_windows_that_touch_the_prompt_fails_the_control():
    found = verdicts(planted(onset=10, shape=(60, 12, 200)))
    assert (found["test_onset"], found["test_onset_inside"]) == ("supported", "refuted")


def test_detection_is_reported_beside_chance():
    def detection(run):
        return judge(claims.test_boundaries, subject_of("qwenit3b", dynamics=run)).details

    found = detection(planted(at=STEPS))
    assert min(found["precision"], found["recall"]) > 0.85
    assert max(found["precision by chance"], found["recall by chance"]) < 0.3
    astray = detection(planted(at=[" cat"], size=8))
    assert astray["precision"] == pytest.approx(astray["precision by chance"], abs=0.1)
    assert astray["recall"] == pytest.approx(astray["recall by chance"], abs=0.12)


def test_spikes_from_a_repeated_token_are_counted_as_such():
    real = np.ones((5, 2, PROMPT + 100))
    real[..., [70, 77]] = 9
    run = dynamics_run(real)
    run["tokens"][:, 70] = run["tokens"][:, 67]  # Its twin leaves the window at 77.
    found = punctuation.detection(run)
    assert (found["share at a repeat"], found["share at a repeat by chance"]) == (1, pytest.approx(0.02))


def test_the_side_figure_before_loops_ignores_what_follows():
    run = planted(at=STEPS)
    run["track"][..., PROMPT + 200 :] = planted(seed=1)["track"][..., PROMPT + 200 :]
    early = punctuation.at_boundaries(before_loops(run)).estimate
    assert punctuation.at_boundaries(run).estimate.high < early.low < 2 < early.high + 0.1


def test_the_profile_peaks_where_a_boundary_enters_and_leaves():
    lags = np.arange(-3, 14)
    profile = punctuation.around_boundaries(planted(at=STEPS, echo=True), lags)
    assert set(lags[np.argsort(profile)[-2:]]) == {0, 10}


@pytest.mark.parametrize("shape", [(1, 6, 400), (20, 1, 4), (20, 6, 0)])
def test_too_little_is_inconclusive(shape):
    assert set(verdicts(planted(at=STEPS, shape=shape)).values()) == {"inconclusive"}


@pytest.mark.parametrize("value", [0.0, np.nan])
def test_a_track_that_is_still_or_missing_is_inconclusive(value):
    pieces = planted()["pieces"]
    assert set(verdicts(dynamics_run(np.full((20, 3, PROMPT + 400), value), pieces)).values()) == {
        "inconclusive"
    }
