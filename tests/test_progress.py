import itertools
import re

from spectral import progress


def test_a_long_title_leaves_room_for_the_bar_and_the_time_left(monkeypatch, capsys):
    for name, value in {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "80", "NO_COLOR": "1"}.items():
        monkeypatch.setenv(name, value)
    with progress.progress("a-model-" * 15 + " problems", 10) as advance:
        advance(5)
    last = re.sub(r"\x1b\[[\d;?]*\w", "", capsys.readouterr().err).split("\r")[-1].strip()
    assert len(last) <= 80 and re.fullmatch(r"a-model-.*… ?.*problems ━+.* 50% \S+:\S+", last)


def test_a_log_gets_a_line_every_half_minute(monkeypatch, capsys):
    monkeypatch.setattr(progress.time, "monotonic", itertools.count(step=20).__next__)
    with progress.progress("tiny phase", 10, done=2) as advance:
        for done in (3, 4, 5, 6):
            advance(done)
    assert capsys.readouterr().err.splitlines() == [
        "tiny phase: 40%, about 0:02:00 left",
        "tiny phase: 60%, about 0:01:20 left",
    ]
