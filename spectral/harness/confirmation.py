"""Whether an answer holds on the subjects that were recorded after its rules were chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from spectral.evidence.identity import Identity
from spectral.harness.answers import Answered, Standing, answers
from spectral.harness.pools import HELD_OUT, SEEN
from spectral.harness.row import Row
from spectral.harness.wording import with_range


@dataclass(frozen=True)
class Halves:
    """A finding's own answer, given once more on each half of the shipped subjects."""

    seen: Answered
    held_out: Answered

    def sentence(self, verdict: Standing) -> str:
        """What the answer on all of them ends with. Its own `verdict` need not be that of either half."""
        seen, held_out = self.seen.answer.verdict, self.held_out.answer.verdict
        if held_out == Standing.INCONCLUSIVE and (row := self._opposed()):
            return f"Held-out evidence does not confirm it, giving {with_range(row)}."
        if held_out == Standing.INCONCLUSIVE:
            return "Held-out evidence alone leaves it open."
        if held_out == seen == verdict:
            return "Held-out evidence confirms this verdict."
        if (seen, held_out) == (Standing.INCONCLUSIVE, verdict):
            return "Held-out evidence decided it."
        if held_out == seen:
            return f"Earlier and held-out models each gave “{seen}”."
        return f"Earlier models gave “{seen}”, and held-out ones “{held_out}”."

    def _opposed(self) -> Row | None:
        """A lead row whose interval lies on one side of no effect when seen, and the other when held out."""
        sides = {(row.claim, row.basis, _side(row)) for row in self.seen.rows if row.lead and _side(row)}
        return next((row for row in self.held_out.rows if (row.claim, row.basis, -_side(row)) in sides), None)


def _side(row: Row) -> int:
    estimate = row.as_estimate
    return (estimate.low > row.null) - (estimate.high < row.null)


def halves_of(rows: Sequence[Row]) -> Halves | None:
    """From one finding's shipped rows. None unless both halves have the rows that decide it."""
    found = [answers(row for row in rows if _half(row) == half) for half in (SEEN, HELD_OUT)]
    measured = [one for some in found for one in some if one.answer.verdict != Standing.UNMEASURED]
    return Halves(*measured) if len(measured) == 2 else None


def _half(row: Row) -> str:
    """A slope over sizes is held out if one of its models is. A pool of both halves is in neither."""
    seen = [Identity.parse(key).name in row.finding.seen for key in row.models]
    if all(seen):
        return SEEN
    return "" if row.is_pool and any(seen) else HELD_OUT


def with_confirmation(answered: Answered, rows: Sequence[Row], halves: Halves | None) -> Answered:
    """The answer on one finding's shipped rows, ending with what their `halves` say."""
    verdict = answered.answer.verdict
    if halves:
        ending = halves.sentence(verdict)
    elif answered.finding.seen and verdict != Standing.UNMEASURED and HELD_OUT not in map(_half, rows):
        ending = "No held-out evidence tests it."
    else:
        return answered
    return replace(answered, answer=replace(answered.answer, text=f"{answered.answer.text} {ending}"))
