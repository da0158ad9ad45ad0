"""Which findings hold, on what: a table and a sentence for each, made from the verdicts alone."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby

from tabulate import tabulate

from spectral.analysis.estimate import TAIL
from spectral.harness.claim import Finding
from spectral.harness.row import Row
from spectral.harness.rules import Verdict


def by_finding(rows: Sequence[Row]) -> list[tuple[Finding, list[Row]]]:
    return [(finding, list(own)) for finding, own in groupby(rows, lambda row: row.finding)]


def counts(verdicts: Iterable[Verdict]) -> str:
    tally = Counter(verdicts)
    return ", ".join(f"{tally[verdict]} {verdict}" for verdict in Verdict if tally[verdict])


def corrected(rows: Sequence[Row]) -> list[Row]:
    """One claim's rows, with those that do not survive Holm's correction across its subjects inconclusive."""
    judged = sum(row.verdict != Verdict.UNMEASURED for row in rows)
    ranked = sorted((row.p, row.subject) for row in rows if row.p is not None)
    survivors = next(
        (at for at, (p, _) in enumerate(ranked) if p > TAIL / (judged - at) * (1 + 1e-6)), len(ranked)
    )
    lost = {subject for _, subject in ranked[survivors:]}
    return [
        row.model_copy(update={"verdict": Verdict.INCONCLUSIVE}) if row.subject in lost else row
        for row in rows
    ]


def _leading(rows: Sequence[Row], basis: str) -> list[Row]:
    lead = corrected([row for row in rows if row.lead and row.basis == basis])
    return [row for row in lead if row.verdict != Verdict.UNMEASURED]


def _cell(rows: Sequence[Row], kind: str) -> str:
    own = [row for row in rows if row.kind == kind]
    return (
        f"{own[0].verdict} on {own[0].subject}"
        if len(own) == 1
        else counts(row.verdict for row in own) or "unmeasured"
    )


def verdict_table(rows: Sequence[Row], style: str, *, headlines_only: bool = False) -> str:
    cells = []
    for finding, own in by_finding(rows):
        if finding.headline or not headlines_only:
            measured, controlled = _leading(own, "measured"), _leading(own, "controlled")
            has_controls = any(row.basis == "controlled" for row in own)
            cells.append([finding.id])
            for kind in ("replication", "extension"):
                first = _cell(measured, kind)
                cells[-1] += [
                    first,
                    _cell(controlled, kind) if has_controls and first != "unmeasured" else "–",
                ]
    return tabulate(cells, ("Finding", "Replications", "with controls", "Extensions", "with controls"), style)


def _listed(rows: Sequence[Row]) -> str:
    """ "supported on a and b, refuted on c", with the estimate where one subject stands alone."""
    parts = []
    for verdict in Verdict:
        if names := [row.subject for row in rows if row.verdict == verdict]:
            parts.append(f"{verdict} on {', '.join(names[:-1])}{' and ' * (len(names) > 1)}{names[-1]}")
    return "; ".join(parts) + (f", at {rows[0].shown}" if len(rows) == 1 and rows[0].shown else "")


def sentence(finding: Finding, rows: Sequence[Row]) -> str:
    """What was printed, what was measured and on what, what survives the controls, and what is unmeasured."""
    parts = [f"Printed ({finding.section}): {finding.printed}."]
    for basis, opening in (("measured", "Measured"), ("controlled", "With controls")):
        if lead := _leading(rows, basis):
            kinds = [
                (kind, [row for row in lead if row.kind == kind]) for kind in ("replication", "extension")
            ]
            told = [
                f"as {'a' if kind[0] == 'r' else 'an'} {kind}, {_listed(own)}" for kind, own in kinds if own
            ]
            parts.append(f"{opening}, “{lead[0].statement.rstrip('.')}”: {'; '.join(told)}.")
    if len(parts) == 1:
        parts.append("Nothing is measured.")
    named = [row for row in rows if row.lead and row.basis == "measured" and row.kind == "replication"]
    if missing := [row.subject for row in named if row.verdict == Verdict.UNMEASURED]:
        if len(missing) <= 2:
            parts.append(f"Unmeasured: the paper's {' and '.join(missing)}.")
        else:
            parts.append(f"Unmeasured: {len(missing)} of the paper's {len(named)} subjects.")
    return " ".join(parts)
