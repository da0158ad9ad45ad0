"""What a claim is judged on, and the scopes by which a claim says which subjects it applies to."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from spectral.evidence.format import Run
from spectral.models.registry import MODELS, ModelSpec

_FEWEST_SIZES = 3
"""Models that a slope needs in order to have an interval."""


class Unmeasured(Exception):
    """There is no evidence for this row. The message gives the command that would record it."""


class Incomparable(Unmeasured):
    """The evidence is there, but in precisions that one row cannot mix."""


def _no_evidence(suite: str) -> Run:
    raise Unmeasured(f"there is no {suite} run")


@dataclass(frozen=True)
class Subject:
    """A model or a corpus; or, in a `paper` row, only a name."""

    key: str
    run: Callable[[str], Run] = _no_evidence
    """The run of a suite, its witnesses checked. Raises `Unmeasured`, which the claim lets through."""
    suites: tuple[str, ...] | None = None
    """The only suites that this subject can have, if not all."""
    expected: bool = True
    """Whether it has any evidence, or is about to be measured."""

    @property
    def stem(self) -> str:
        """The key without its variant: `smolit135m` for `smolit135m@quick`."""
        return self.key.partition("@")[0]

    @property
    def spec(self) -> ModelSpec | None:
        return MODELS.get(self.stem)

    def offers(self, suite: str) -> bool:
        return self.suites is None or suite in self.suites


@dataclass(frozen=True)
class Group:
    """Subjects that one row compares."""

    key: str
    members: tuple[Subject, ...]

    def runs(self, suite: str, least: int | None = None) -> dict[Subject, Run]:
        """The members' runs, in order and in one precision: all of them, or at `least` so many."""
        found, missing = {}, []
        for member in self.members:
            try:
                found[member] = member.run(suite)
            except Unmeasured:
                missing.append(member.key)
        precision = {member: run.manifest.protocol.get("precision") for member, run in found.items()}
        commonest = [name for name, _ in Counter(precision.values()).most_common(1)]
        alike = {member: run for member, run in found.items() if precision[member] in commonest}
        needed = len(self.members) if least is None else least
        if len(alike) >= needed:
            return alike
        if len(found) >= needed:
            raise Incomparable("its models were measured in different precisions; set --claims-precision")
        command = (
            f': pytest claims -k "{" or ".join(missing)}"' if missing and set(missing) <= set(MODELS) else ""
        )
        raise Unmeasured(f"it needs {needed} subjects with a {suite} run, and has {len(found)}{command}")


def joined(members: Iterable[Subject]) -> Group:
    """A group named after its members, so that `-k` with any of their keys selects it."""
    members = tuple(members)
    return Group("+".join(member.key for member in members), members)


class Catalog(Protocol):
    """Every subject that a pytest run knows of, with or without evidence."""

    @property
    def models(self) -> Sequence[Subject]: ...

    @property
    def corpora(self) -> Sequence[Subject]: ...

    @property
    def pairs(self) -> Sequence[Group]:
        """Each a base model, then its fine-tune."""


Scope = Callable[[Catalog], Iterable[Subject | Group]]


def _offering(subjects: Iterable[Subject], suite: str) -> list[Subject]:
    return [subject for subject in subjects if subject.offers(suite)]


def with_evidence(subjects: Iterable[Subject], suite: str) -> dict[Subject, Run]:
    """The runs that exist, for figures."""
    found = {}
    for subject in _offering(subjects, suite):
        try:
            found[subject] = subject.run(suite)
        except Unmeasured:
            continue
    return found


def printed_for(*keys: str) -> Scope:
    """For `paper` rows: the registry keys that the numbers were printed for, or a label such as `table2`."""
    return lambda catalog: [Subject(key) for key in keys]


def each_model(suite: str, where: Callable[[Subject], bool] = lambda model: True) -> Scope:
    return lambda catalog: filter(where, _offering(catalog.models, suite))


def each_corpus(suite: str, where: Callable[[Subject], bool] = lambda corpus: True) -> Scope:
    return lambda catalog: filter(where, _offering(catalog.corpora, suite))


def each_pair(catalog: Catalog) -> Sequence[Group]:
    return catalog.pairs


def each_ladder(catalog: Catalog) -> list[Group]:
    """Each family's base models, smallest first: those with evidence if they are enough, or else all."""
    families: dict[str, dict[float, Subject]] = {}
    for model in catalog.models:
        if (spec := MODELS.get(model.key)) and spec.format == "plain":
            families.setdefault(spec.family, {})[spec.billions] = model
    ladders = []
    for sizes in families.values():
        every = [sizes[size] for size in sorted(sizes)]
        measured = [model for model in every if model.expected]
        if len(every) >= _FEWEST_SIZES:
            ladders.append(joined(measured if len(measured) >= _FEWEST_SIZES else every))
    return ladders


def all_models(catalog: Catalog) -> list[Group]:
    """One row across the models under the default protocol."""
    return [Group("all-models", tuple(model for model in catalog.models if model.key == model.stem))]
