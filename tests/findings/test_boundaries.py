from spectral.findings.dynamics.boundaries import boundaries, lookalikes


def marked(marks, pieces):
    return [piece for piece, mark in zip(pieces, marks.any(0), strict=True) if mark]


def test_boundaries_are_read_across_tokens():
    pieces = ["Step", " ", "2", ":", " x", " =", " 7", ".\n", "\n"]
    pieces += ["There", "fore", " it", " is", " so", " big"]
    assert marked(boundaries(pieces), pieces) == ["Step", " ", "2", ":", " =", ".\n", "\n", "There", "fore"]


def test_lookalikes_end_no_step_and_keep_away_from_one():
    pieces = ["if", " a", " ==", " b", " +", " c", "\n", " d", "", " 3", " =", " 4", " e", " 5"]
    assert marked(boundaries(pieces), pieces) == [" ="]
    assert marked(lookalikes(pieces, boundaries(pieces)), pieces) == ["if", " +", "\n", " 5"]
