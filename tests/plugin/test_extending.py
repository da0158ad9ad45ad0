import re

from commands import ROOT, rows_in, run


def test_the_manuals_example_is_judged_and_reported(tmp_path):
    example = re.search(
        r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(encoding="utf-8"), re.DOTALL
    )[1]
    (tmp_path / "test_sink.py").write_text(example, encoding="utf-8")
    result = run("pytest", "-k", "sink", "--claims-report=report", cwd=tmp_path)
    assert result.returncode == 0, result.stdout
    row = next(row for row in rows_in(tmp_path / "report") if row["subject"] == "smol135m")
    assert (row["claim"], row["verdict"], row["n"]) == ("sink.prompt", "supported", 21)
    assert "## sink: The first token raises α" in (tmp_path / "report/claims.md").read_text(encoding="utf-8")
