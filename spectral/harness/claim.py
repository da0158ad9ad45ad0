"""How a claim is declared: one decorated function, which pytest runs on each subject in its scope."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Literal

from spectral.harness.rules import Judgement
from spectral.harness.subjects import Scope

Basis = Literal["paper", "measured", "controlled"]
Judge = Callable[[Any], Judgement]
"""Takes a `Subject` or a `Group`, whichever the claim's scope gives."""


@dataclass(frozen=True)
class Finding:
    """One finding of a paper: a file in `claims/` and a section of the report."""

    id: str
    title: str
    section: str
    printed: str
    """What the paper printed, in a phrase."""
    order: int = 100
    headline: bool = False
    """Whether it gets a line on the report's first screen."""
    replicates: tuple[str, ...] = ()
    """Keys of the subjects that the paper reports this on. Rows on any other are extensions."""
    figures: str = ""
    """A module whose `draw(catalog)` yields the section's figures."""

    def claim(
        self,
        part: str,
        basis: Basis,
        scope: Scope,
        *,
        lead: bool = False,
        caveat: bool = False,
        quantity: str = "estimate",
        replicates: Collection[str] | None = None,
    ) -> Callable[[Judge], Any]:
        """Turns a function into the pytest check `<id>.<part>`. Its docstring is the statement judged.

        The finding's headline reports its `lead` claims: as a rule, one for each basis. It adds a
        `caveat` claim wherever that disagrees with them, and calls their estimates by the name `quantity`.
        """

        def declare(judge: Judge) -> Any:
            def test(claim_subject: Any, judge_claim: Callable[[Claim, Any], None]) -> None:
                judge_claim(claim, claim_subject)

            keys = tuple(self.replicates if replicates is None else replicates)
            statement = " ".join((inspect.getdoc(judge) or part).split("\n\n")[0].split())
            claim = Claim(
                self, f"{self.id}.{part}", basis, statement, scope, judge, lead, caveat, quantity, keys
            )
            test.__name__, test.__doc__ = judge.__name__, judge.__doc__
            vars(test)["_judged"] = claim
            return test

        return declare


@dataclass(frozen=True)
class Claim:
    """A statement, the subjects that it applies to, and the function that judges it on one."""

    finding: Finding
    id: str
    basis: Basis
    statement: str
    scope: Scope
    judge: Judge
    lead: bool
    caveat: bool
    quantity: str
    replicates: tuple[str, ...]


def finding_of(claim: str) -> str:
    """The id of the finding that a claim's id belongs to."""
    return claim.partition(".")[0]


def declared(test: Any) -> Claim | None:
    """The claim behind a test function, if it is one."""
    return getattr(test, "_judged", None)
