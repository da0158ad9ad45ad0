"""The report: `claims.md`, `claims.json` and their figures."""

import json
from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from itertools import groupby
from pathlib import Path

from spectral.files import write_text
from spectral.harness.catalog import EvidenceCatalog
from spectral.harness.claim import Finding
from spectral.harness.row import Row, rounded
from spectral.harness.rules import Verdict
from spectral.report.figures.style import save
from spectral.report.headline import by_finding, counts, sentence, verdict_table
from spectral.report.tables import table
from spectral.text import markdown, printable

_READING = """\
A **replication** is on a subject that the paper reports the finding on; an **extension** is on any other.
Extensions test a finding's direction, and can neither confirm nor refute a number printed for another model.
Brackets after one estimate are its 95% interval; after several subjects, the range of their estimates.
The table and the lines count each finding's central claim, after Holm's correction across its subjects; the
rows further down are uncorrected. A † marks a verdict that another reading, named in its line, does not
bear out. G is *The Spectral Geometry of Thought* (arXiv 2604.15350), and D is *Spectral Depth Theory*
(Mobley, 2026)."""
_BASES = {
    "paper": "Do the paper's own numbers say so?",
    "measured": "Under the paper's protocol",
    "controlled": "With the confounds removed",
}


def write_report(rows: Sequence[Row], catalog: EvidenceCatalog, folder: Path, options: str) -> Path:
    """`options` are those that were given to pytest, for the commands that reproduce each finding."""
    findings = by_finding(rows)
    subjects = dict.fromkeys(run.manifest.subject for run in catalog.everything())
    blocks = [
        "# Which findings hold, and on what",
        verdict_table(rows, "github", headlines_only=True),
        f"Measured on: {markdown(', '.join(subjects)) or 'nothing'} ([evidence](#evidence)).",
        _READING,
    ]
    blocks.append(
        "\n".join(
            f"- [**{f.id}**](#{f.id}). {markdown(sentence(f, own))}" for f, own in findings if f.headline
        )
    )
    blocks.append(f"In all there are {len(rows)} rows: {counts(row.verdict for row in rows)}.")
    for finding, own in findings:
        blocks += _section(finding, own, _figures(finding, catalog, folder), options)
    blocks += ["## Evidence", _evidence(catalog)]
    stored = (
        json.dumps(
            row.model_dump(mode="json", exclude={"finding", "position", "quantity", "caveat", "counts_as"}),
            ensure_ascii=False,
        )
        for row in rows
    )
    write_text(folder / "claims.json", '{"rows": [\n' + ",\n".join(stored) + "\n]}\n")
    write_text(folder / "claims.md", "\n\n".join(filter(None, blocks)) + "\n")
    return folder / "claims.md"


def _figures(finding: Finding, catalog: EvidenceCatalog, folder: Path) -> Iterator[str]:
    for drawn in import_module(finding.figures).draw(catalog) if finding.figures else ():
        save(drawn.figure, folder / "figures" / f"{drawn.name}.png")
        yield f"![{drawn.name}](figures/{drawn.name}.png)\n\n*{markdown(drawn.caption)}*"


def _section(finding: Finding, rows: list[Row], figures: Iterable[str], options: str) -> Iterator[str]:
    yield f"## {finding.id}"
    yield f"**{markdown(finding.title)}.** {markdown(sentence(finding, rows))}"
    yield "To reproduce it:\n\n    " + " ".join(printable(f"pytest claims -k {finding.id} {options}").split())
    yield from figures
    for basis, question in _BASES.items():
        own = [row for row in rows if row.basis == basis]
        if own:
            yield f"### {question}"
        for claim, alike in groupby(own, lambda row: row.claim):
            yield from _claim(claim, list(alike))


def _claim(claim: str, rows: list[Row]) -> Iterator[str]:
    yield f"`{claim}`: {markdown(rows[0].statement)}"
    judged = sorted(
        (row for row in rows if row.verdict != Verdict.UNMEASURED), key=lambda row: row.kind == "extension"
    )
    audit = rows[0].basis == "paper"
    yield table(
        {
            "Subject": row.subject,
            "Kind": "" if audit else row.kind,
            "Verdict": row.verdict,
            "Recomputed" if audit else "Measured (95% interval)": row.shown,
            "Printed": row.printed,
            "n": f"{row.n} {row.unit}" if row.n and not audit else "",
            "Why": row.reason,
        }
        for row in judged
    )
    if detailed := [row for row in judged if row.details]:
        cells = (
            {"Subject": row.subject} | {k: _detail(v) for k, v in row.details.items()} for row in detailed
        )
        yield f"<details><summary>Side figures</summary>\n\n{table(cells)}\n\n</details>"
    if missing := [row.subject for row in rows if row.verdict == Verdict.UNMEASURED]:
        yield f"Unmeasured: {markdown(', '.join(missing))}."


def _detail(value: float | str | None) -> str:
    return value if isinstance(value, str) else "" if value is None else rounded(value)


def _evidence(catalog: EvidenceCatalog) -> str:
    lines: dict[str, dict[str, str]] = {}
    for run in catalog.everything():
        manifest = run.manifest
        line = lines.setdefault(manifest.subject, {"Subject": manifest.subject, "Suites": ""})
        line["Suites"] = ", ".join(filter(None, [line["Suites"], manifest.suite]))
        line["Evidence"] = catalog.origins[run]
        if manifest.kind == "model" and ("Format" not in line or manifest.suite != "texts"):
            protocol = run.protocol
            line |= {
                "Model": protocol.model,
                "Revision": protocol.weights[:8],
                "Format": protocol.format,
            }
            line |= {"Precision": protocol.precision, "Device": manifest.details["device"]}
    return table(lines.values())
