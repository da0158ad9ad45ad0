"""Whether an answer holds on the subjects that were recorded after its rules were chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from spectral.evidence.identity import Identity
from spectral.harness.answers import Answered, Standing, answers
from spectral.harness.pools import HELD_OUT, SEEN
from spectral.harness.row import Row


@dataclass(frozen=True)
class Halves:
    """A finding's own answer, given once more on each half of the shipped subjects."""

    seen: Answered
    held_out: Answered

    def sentence(self, verdict: Standing) -> str:
        """What the answer on all of them ends with. Its own `verdict` need not be that of either half."""
        seen, held_out = self.seen.answer.verdict, self.held_out.answer.verdict
        if held_out == Standing.INCONCLUSIVE:
            return "Held-out models alone leave it open."
        if held_out == seen == verdict:
            return "Held-out models confirm it."
        if held_out == seen:
            return f"Earlier and held-out models each gave “{seen}”."
        return f"Earlier models gave “{seen}”, and held-out ones “{held_out}”."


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


def with_confirmation(answered: Answered, halves: Halves | None) -> Answered:
    """The answer on all the shipped subjects, ending with what the held-out ones say."""
    if not answered.finding.seen or answered.answer.verdict == Standing.UNMEASURED:
        return answered
    ending = halves.sentence(answered.answer.verdict) if halves else "No held-out evidence tests it."
    return replace(answered, answer=replace(answered.answer, text=f"{answered.answer.text} {ending}"))
