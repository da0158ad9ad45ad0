import copy

import pytest

from spectral.printed import Printed, paper, recompute, rounding


@pytest.mark.parametrize(
    ("number", "half"),
    [(Printed("0.60"), 0.005), (Printed("+0.121"), 0.0005), (Printed("1e-5"), 5e-6), (9, 0), (0.6, 0)],
)
def test_rounding_follows_the_printed_digits(number, half):
    assert rounding(number) == pytest.approx(half)


def test_a_paper_keeps_its_digits():
    shift = paper("geometry")["table7"]["qwen7b"]["shift"]
    assert (shift, str(shift), f"{shift}", str(copy.deepcopy(shift))) == (-0.68, "-0.680", "-0.680", "-0.680")


def test_rounding_adds_up_over_the_inputs_and_exact_ones_add_none():
    found = recompute(lambda x: x[2] * (x[0] - x[1]), [Printed("1.5"), Printed("0.25"), 2])
    assert (found.value, found.low, found.high) == pytest.approx((2.5, 2.39, 2.61))
