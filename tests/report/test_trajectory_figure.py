"""The figure that `spectral watch` saves."""

import numpy as np
import pytest

from spectral.report.figures.style import save
from spectral.report.figures.trajectory import draw_trajectory


@pytest.mark.filterwarnings("error")
def test_the_figure_shows_the_response_and_any_text_as_text(tmp_path):
    track = np.random.default_rng(2).normal(1, 0.05, (2, 60))
    track[:, :9] = np.nan
    pieces = ["$\\x$", "\x1b[2J", "答"] * 18 + ["\n\n"]
    marks = np.isin(np.arange(60), [2, 20, 30, 40])
    figure = draw_trajectory(track, [4, 7], 5, pieces, marks)
    save(figure, tmp_path / "track.png")
    levels, _, change = figure.axes
    assert [text.get_text() for text in levels.get_legend().get_texts()] == ["layer 4", "layer 7"]
    np.testing.assert_array_equal(levels.lines[0].get_ydata(), track[0, 5:])
    assert change.lines[1].get_xdata().tolist() == [15, 25, 35]
    assert len(change.texts) == 3
