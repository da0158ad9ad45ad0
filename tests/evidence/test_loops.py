"""Where a response is taken to start looping."""

from spectral.evidence.spans import unlooped_length


def test_a_loop_is_cut_where_it_starts_to_repeat():
    assert unlooped_length([*range(100, 105), *[*range(7)] * 5]) == 12
    assert unlooped_length([1, 2, 3, *range(10, 40), 1, 2, 3]) == 36
