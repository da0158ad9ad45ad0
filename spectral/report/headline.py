"""Which findings hold, on what: a table and a sentence for each, made from the verdicts alone."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, groupby

from tabulate import tabulate

from spectral.analysis.estimate import TAIL
from spectral.harness.claim import Finding
from spectral.harness.row import Row, counted, rounded
from spectral.harness.rules import WORST_FIRST, Verdict

_KINDS = {"replication": "as a replication", "extension": "as an extension"}
_MOST_NAMED = 4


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


def _leading(rows: Sequence[Row], basis: str, kind: str) -> list[Row]:
    """The lead rows that have evidence, each claim corrected across its subjects of this kind."""
    lead = (row for row in counted(rows) if row.lead and (row.basis, row.kind) == (basis, kind))
    claims = (corrected(list(own)) for _, own in groupby(lead, lambda row: row.claim))
    return [row for row in chain(*claims) if row.verdict != Verdict.UNMEASURED]


def _verdicts(lead: Sequence[Row]) -> dict[str, Verdict]:
    """Each subject counts once, by its worst verdict."""
    worst_last = sorted(lead, key=lambda row: WORST_FIRST.index(row.verdict), reverse=True)
    return {row.subject: row.verdict for row in worst_last}


def _dissenting(rows: Sequence[Row], basis: str, kind: str) -> list[Row]:
    """The caveats that do not bear out a subject's supported or refuted verdict."""
    verdicts = _verdicts(_leading(rows, basis, kind))
    return [
        row
        for row in rows
        if row.caveat and row.basis == basis and row.verdict != Verdict.UNMEASURED
        if verdicts.get(row.subject) not in (None, Verdict.INCONCLUSIVE, row.verdict)
    ]


def _cell(rows: Sequence[Row], basis: str, kind: str) -> str:
    verdicts, mark = _verdicts(_leading(rows, basis, kind)), " †" * bool(_dissenting(rows, basis, kind))
    if len(verdicts) == 1:
        ((subject, verdict),) = verdicts.items()
        return f"{verdict} on {subject}{mark}"
    return counts(verdicts.values()) + mark or Verdict.UNMEASURED


def verdict_table(rows: Sequence[Row], style: str, *, headlines_only: bool = False) -> str:
    lines = []
    for finding, own in by_finding(rows):
        if headlines_only and not finding.headline:
            continue
        line, has_controls = [finding.id], any(row.basis == "controlled" for row in own)
        for kind in _KINDS:
            if not any(row.kind == kind and row.lead for row in own):
                line += ["–", "–"]
                continue
            measured = _cell(own, "measured", kind)
            applies = has_controls and measured != Verdict.UNMEASURED
            line += [measured, _cell(own, "controlled", kind) if applies else "–"]
        lines.append(line)
    return tabulate(lines, ("Finding", "Replications", "with controls", "Extensions", "with controls"), style)


def _listed(rows: Sequence[Row]) -> str:
    """The subjects under each verdict, with the estimate or the estimates' range."""
    parts = []
    for verdict in Verdict:
        names = [row.subject for row in rows if row.verdict == verdict]
        if len(names) == len(rows) > _MOST_NAMED:
            parts.append(f"{verdict} on all {len(names)} measured")
        elif names:
            parts.append(f"{verdict} on {', '.join(names[:-1])}{' and ' * (len(names) > 1)}{names[-1]}")
    estimates = [row.estimate for row in rows if row.estimate is not None and not row.part]
    if len(rows) == 1 and rows[0].shown:
        return f"{parts[0]}, with {'' if rows[0].part else rows[0].quantity + ' '}{rows[0].shown}"
    if len(estimates) == len(rows):
        return (
            f"{'; '.join(parts)} ({rows[0].quantity} {rounded(min(estimates))} to {rounded(max(estimates))})"
        )
    return "; ".join(parts)


def sentence(finding: Finding, rows: Sequence[Row]) -> str:
    """What was printed, what was measured and on what, what survives the controls, and what is unmeasured."""
    parts = [f"Printed ({finding.section}): {finding.printed}."]
    for basis, measured in (("measured", "Measured"), ("controlled", "With controls")):
        for opening, chosen in ((measured, _leading), ("But", _dissenting)):
            found = sorted(
                chain(*(chosen(rows, basis, kind) for kind in _KINDS)), key=lambda row: row.position
            )
            for statement, own in groupby(found, lambda row: row.statement):
                kinds = groupby(own, lambda row: row.kind)
                told = "; ".join(f"{_KINDS[kind]}, {_listed(list(alike))}" for kind, alike in kinds)
                parts.append(f"{opening}, “{statement.rstrip('.')}”: {told}.")
    if len(parts) == 1:
        parts.append("No evidence is at hand.")
    named = [row for row in rows if row.lead and row.basis == "measured" and row.kind == "replication"]
    subjects = dict.fromkeys(row.subject for row in named)
    judged = {row.subject for row in named if row.verdict != Verdict.UNMEASURED}
    if missing := [subject for subject in subjects if subject not in judged]:
        share = f"{len(missing)} of the" if judged else "all"
        how_many = f"{share} {len(subjects)} subjects that it was printed for"
        listed = f"the paper's {' and '.join(missing)}"
        parts.append(f"Unmeasured: {listed if len(missing) <= 2 else how_many}.")
    return " ".join(parts)
