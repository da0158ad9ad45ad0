"""A judged claim on one subject: what pytest workers send back, and what the report is made from."""

import inspect
import math
from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel

from spectral.analysis.estimate import Estimate
from spectral.evidence.identity import Identity, members_of
from spectral.harness.claim import Basis, Claim, Finding
from spectral.harness.pools import HELD_OUT, POOL, SEEN
from spectral.harness.rules import Judgement, Verdict
from spectral.harness.subjects import Group, Subject
from spectral.models.registry import MODELS

Key = tuple[str, str, str]
"""A claim, a subject and a basis."""


class Row(BaseModel, frozen=True):
    """The fields of `claims.json`, and after `models`, what the report needs beside them."""

    claim: str
    subject: str
    basis: Basis
    kind: Literal["audit", "replication", "extension"]
    verdict: Verdict
    estimate: float | None
    interval: tuple[float, float] | None
    part: str
    n: int
    unit: str
    reason: str
    printed: str
    p: float | None
    details: dict[str, float | str | None]
    evidence: str
    """`shipped`, `cached` or `measured now`; empty where none was read."""
    protocol: str
    """Precision and a digest of the tasks, by which the baseline tells like from unlike."""
    statement: str
    lead: bool
    models: tuple[str, ...]
    """The keys of the models or corpora whose runs it rests on."""
    quantity: str
    series: str
    null: float
    source: str
    position: int
    """The claim's file, and its line there."""
    finding: Finding
    shipped: bool
    """Whether all its subjects are shipped ones. Only such rows enter the general answers."""

    @property
    def members(self) -> tuple[Identity, ...]:
        """The subject, or those of a group."""
        return members_of(self.subject)

    @property
    def as_estimate(self) -> Estimate:
        """Its estimate and interval, with NaN for what it lacks."""
        value = math.nan if self.estimate is None else self.estimate
        low, high = self.interval or (math.nan, math.nan)
        return Estimate(value, low, high, self.n, self.unit)

    def detail(self, name: str) -> float:
        """One of its `details` that is a number; NaN if it has no such number."""
        value = self.details.get(name)
        return value if isinstance(value, float) else math.nan

    @property
    def printed_value(self) -> float | None:
        """The paper's value for this row, if that is one number."""
        try:
            return float(self.printed)
        except ValueError:
            return None

    @property
    def is_pool(self) -> bool:
        """Whether it pools the shipped subjects."""
        return self.subject.startswith(POOL)

    @property
    def key(self) -> Key:
        """By which the baseline knows it."""
        return self.claim, self.subject, self.basis

    @property
    def lacks_evidence(self) -> bool:
        """Unmeasured for that reason, and not because its evidence mixes precisions."""
        return self.verdict == Verdict.UNMEASURED and not self.protocol

    @property
    def shown(self) -> str:
        """The estimate and its interval, as text."""
        if self.estimate is None:
            return ""
        value = f"{self.part} {rounded(self.estimate)}".lstrip()
        if self.interval is None or self.interval[0] == self.interval[1]:
            return value
        return f"{value} ({rounded(self.interval[0])} to {rounded(self.interval[1])})"


def in_order(rows: Iterable[Row]) -> list[Row]:
    """As the claims are written, whatever order they ran in."""
    models = {key: at for at, key in enumerate(MODELS)}

    def place(row: Row) -> tuple[object, ...]:
        subject = models.get(row.members[0].name, len(models)) if len(row.members) == 1 else len(models)
        pools = row.is_pool, row.subject != SEEN, row.subject != HELD_OUT
        return row.finding.order, row.finding.id, row.position, pools, subject, row.subject

    return sorted(rows, key=place)


def rounded(value: float) -> str:
    """To three digits, or to a whole number from 1,000 on."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value + 0.0:.3g}" if abs(value) < 999.5 else "1,000"


def _stored(value: float | None) -> float | None:
    # Six digits: the last ones differ between processors, and would make an unchanged report look changed.
    return float(f"{value:.6g}") if value is not None and math.isfinite(value) else None


def make_row(
    claim: Claim,
    subject: Subject | Group,
    judgement: Judgement,
    *,
    models: tuple[str, ...] = (),
    evidence: str = "",
    protocol: str = "",
) -> Row:
    """The row of a claim that has been judged on a subject."""
    estimate, code = judgement.estimate, inspect.unwrap(claim.judge).__code__
    low, high = _stored(estimate.low), _stored(estimate.high)
    kind: Literal["replication", "extension"] = (
        "replication" if subject.key in claim.replicates else "extension"
    )
    return Row(
        claim=claim.id,
        subject=subject.key,
        basis=claim.basis,
        kind="audit" if claim.basis == "paper" else kind,
        verdict=judgement.verdict,
        estimate=_stored(estimate.value),
        interval=None if low is None or high is None else (low, high),
        part=judgement.part,
        n=estimate.n,
        unit=estimate.unit,
        reason=judgement.reason,
        printed=judgement.printed,
        p=_stored(judgement.p),
        details={
            name: value if isinstance(value, str) else _stored(value)
            for name, value in judgement.details.items()
        },
        evidence=evidence,
        protocol=protocol,
        statement=claim.statement,
        lead=claim.lead,
        models=models,
        quantity=claim.quantity,
        series=claim.series,
        null=judgement.null,
        source=code.co_filename,
        position=code.co_firstlineno,
        finding=claim.finding,
        shipped=all(member.shipped for member in subject.members),
    )
