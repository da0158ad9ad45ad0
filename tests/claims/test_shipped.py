"""The shipped evidence, baseline and reports agree with today's code."""

import json
import re
import shutil
from importlib.metadata import entry_points

import numpy as np
import pytest
from commands import ROOT, rows_in, run, run_claims
from tiny import downloaded

from spectral import grade, load_table
from spectral.errors import SpectralError
from spectral.evidence.format import Run, open_run
from spectral.evidence.index import SHIPPED
from spectral.evidence.store import cache_root
from spectral.evidence.timings import read_races
from spectral.evidence.witness import verify
from spectral.findings.answers.signals import compare_signals
from spectral.harness.answers import MOST_WORDS
from spectral.models.loading import Model
from spectral.models.settings import Settings
from spectral.recording.replay import replay
from spectral.report.signals import as_text
from spectral.report.timings import write_timings

STALE = "The committed report is stale: run `make report`."
OUR_PLUGINS = [
    f"-p{plugin.module}" for plugin in entry_points(group="pytest11") if plugin.module.startswith("spectral.")
]
NUMBER = re.compile(r"(-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?)")


def text(path):
    return path.read_text(encoding="utf-8")


def assert_same_page(ours, committed):
    """Word for word. A number's last digit may differ between processors."""
    found, expected = (NUMBER.split(text(path)) for path in (ours, committed))
    assert found[::2] == expected[::2], STALE
    numbers = [[float(number.replace(",", "")) for number in page[1::2]] for page in (found, expected)]
    assert numbers[0] == pytest.approx(numbers[1], rel=0.011, abs=1e-9), STALE


def test_two_workers_give_the_committed_report(tmp_path):
    """The committed one comes from a serial run, so this also shows that xdist changes nothing."""
    result = run_claims("-n", "2", "--claims-shipped-only", "--claims-report=.", cwd=tmp_path)
    assert result.returncode == 0, result.stdout[-3000:]
    for page in (ROOT / "reports").rglob("*.md"):
        if page.stem not in ("overhead", "performance", "claims"):
            assert_same_page(tmp_path / page.relative_to(ROOT / "reports"), page)
    assert text(tmp_path / "claims.md") == text(ROOT / "reports/claims.md"), STALE
    assert "The answers on the shipped evidence" in result.stdout
    assert not [row["subject"] for row in rows_in(tmp_path) if row["verdict"] == "unmeasured"]
    figures = [
        sorted(path.name for path in (folder / "figures").iterdir())
        for folder in (tmp_path, ROOT / "reports")
    ]
    assert figures[0] == figures[1], STALE
    for ours, committed in zip(rows_in(tmp_path), rows_in(ROOT / "reports"), strict=True):
        assert ours["verdict"] == committed["verdict"], STALE
        assert (ours["estimate"] or 0) == pytest.approx(committed["estimate"] or 0, rel=1e-4, abs=1e-6), STALE
    baseline = json.loads(text(ROOT / "fixtures/baseline.json"))["entries"]
    judged = [row for row in rows_in(tmp_path) if row["verdict"] != "unmeasured"]
    keys = [{(row["claim"], row["subject"], row["basis"]) for row in rows} for rows in (baseline, judged)]
    assert keys[0] == keys[1] and len(keys[1]) == len(judged), (
        "The baseline does not hold exactly the judged rows."
    )


def test_the_readme_opens_with_the_answers():
    findings = json.loads(text(ROOT / "reports/claims.json"))["findings"]
    opening = " ".join(text(ROOT / "README.md").split()[:1000])
    assert len(findings) == 12
    for finding in findings:
        assert f"**{finding['verdict']}** | {finding['answer']} |" in opening, (
            "Copy the answers into the README."
        )
        assert len(finding["answer"].split()) <= MOST_WORDS


def test_the_readme_shows_what_signals_prints_on_the_shipped_run():
    (folder,) = SHIPPED.glob("smol*gsm8k*/problems")
    printed = as_text(compare_signals(open_run(folder)))
    assert " ".join(printed.split()) in " ".join(text(ROOT / "README.md").split())


def test_runs_on_public_files_hold_no_prompt():
    runs = [open_run(folder) for folder in SHIPPED.glob("*@*/problems")]
    assert len(runs) == 3
    for stored in runs:
        in_prompt = np.arange(stored["tokens"].shape[1]) < stored["prompt_length"][:, None]
        assert (stored["tokens"][in_prompt] == -1).all()


def test_runs_that_scripts_recorded_stop_neither_an_export_nor_a_replay(tmp_path):
    assert "phase" in set(load_table(SHIPPED / "granite350m")["suite"])
    result = run_claims("--claims-replay", "-k", "intervention or gsm8k_repeat", cwd=tmp_path)
    assert result.returncode == 0, result.stdout[-2000:]


def test_the_report_is_short():
    assert len(text(ROOT / "reports/claims.md").split()) <= 3000


def test_the_speed_reports_come_from_the_recorded_benchmarks(tmp_path):
    for path in write_timings(read_races(), tmp_path):
        assert text(path) == text(ROOT / "reports" / path.name), STALE


def test_evidence_stays_small():
    """It leaves room for the rest of a tracked tree of 50 MB."""
    assert sum(path.stat().st_size for path in SHIPPED.rglob("*.*")) < 47e6


def test_a_grader_that_changed_unannounced_turns_the_claims_red(monkeypatch):
    run = open_run(SHIPPED / "smolit360m/problems")
    verify(run)
    monkeypatch.setattr(
        "spectral.tasks.grader.labels.grade", lambda response, *_: grade(response, "no such answer")
    )
    with pytest.raises(SpectralError, match="Today's grader disagrees"):
        verify(run)


def test_breaking_the_engine_turns_the_claims_red_and_judging_loads_no_model_code(tmp_path):
    (tmp_path / "sabotage.py").write_text(
        "import sys\nimport spectral.engine.fit\nspectral.engine.fit.fit_spectrum.__defaults__ = (0.5,)\n"
        "def pytest_unconfigure():\n    print('loaded:', {'torch', 'transformers'} & set(sys.modules))\n"
    )
    result = run_claims("-p", "sabotage", "-k", "smol135m", cwd=tmp_path)
    assert result.returncode == 1 and "Today's engine disagrees" in result.stdout
    assert "loaded: set()" in result.stdout


def test_a_damaged_run_is_one_message(tmp_path):
    folder = shutil.copytree(SHIPPED / "smol135m/phase", cache_root() / "smol135m/phase-0")
    (folder / "batch-0000.npz").write_bytes((folder / "batch-0000.npz").read_bytes()[:1000])
    result = run_claims("-k", "compression and smol135m", cwd=tmp_path)
    assert "batch-0000.npz is truncated" in result.stdout and "1 failed" in result.stdout
    assert "Traceback" not in result.stdout


@pytest.mark.hub
@pytest.mark.parametrize("key", ["smol135m", "smolit135m"])
def test_shipped_transcripts_replay(key):
    stored = open_run(SHIPPED / key / "phase")
    network = Model(downloaded(key), Settings(precision="float32")).network
    assert replay(stored, network, rows=range(0, 105, 15)) < 1e-3
    moved = {**stored.arrays, "alpha.prompt": stored["alpha.prompt"] + 2e-3}
    with pytest.raises(SpectralError, match="prompt span"):
        replay(Run(stored.manifest, moved), network, rows=[70])


def test_an_unrelated_run_is_not_touched(tmp_path):
    """Other plugins may import anything, so only ours are loaded."""
    (tmp_path / "test_other.py").write_text(
        "import sys\ndef test_light():\n    assert not {'torch', 'numpy', 'pydantic'} & set(sys.modules)\n"
    )
    result = run("pytest", "-q", *OUR_PLUGINS, cwd=tmp_path, PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)
    assert result.returncode == 0 and len(result.stdout.splitlines()) == 2, result.stdout


def test_an_unrelated_run_keeps_its_way_of_distributing_tests(tmp_path):
    (tmp_path / "test_other.py").write_text("def test_tinyllama():\n    pass\n")
    options = ("-p", "xdist.plugin", "-n", "2", "--dist", "each", "-k", "tinyllama or gpt2")
    result = run("pytest", *OUR_PLUGINS, *options, cwd=tmp_path, PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)
    assert "2 passed" in result.stdout, result.stdout + result.stderr


def test_an_instruct_models_undecided_fall_is_not_said_to_appear_under_controls(tmp_path):
    said = " ".join(run_claims("-k", "compression and granite350m", cwd=tmp_path).stdout.split())
    assert "(compression): INCONCLUSIVE" in said and "would decide it" in said
