"""The scopes whose rows pool the shipped subjects, and the halves that tell held-out ones from the rest."""

from collections.abc import Callable, Collection, Iterable

from spectral.harness.subjects import Catalog, Group, Scope, Subject, each_model, each_pair, joined

POOL = "all-"
"""How the key of a row starts that pools the shipped subjects."""
SEEN, HELD_OUT = f"{POOL}seen", f"{POOL}held-out"
"""The keys of a pool's halves."""
FIRST_MODELS = ("pythia160m", "pythia410m", "pythia1b", "smol135m", "smolit135m", "smol360m", "smolit360m")
"""Those whose results were known when the rules for the first paper were chosen."""


def pool(name: str, subjects: Iterable[Subject]) -> Group:
    """The shipped ones of these subjects, as the row `all-<name>`. No other joins, so it means one thing."""
    return Group(f"{POOL}{name}", tuple(subject for subject in subjects if subject.shipped))


def all_models(catalog: Catalog) -> list[Group]:
    """One row across the shipped models on the built-in suites, each once."""
    return [pool("models", (model for model in catalog.models if model.identity.is_default))]


def each_pair_and_all(catalog: Catalog) -> list[Group]:
    """Each pair, and then the shipped pairs together: a base model, its fine-tune, the next base model..."""
    pairs = list(each_pair(catalog))
    shipped = [pair for pair in pairs if _is_shipped_pair(*pair.members)]
    together = pool("pairs", (model for pair in shipped for model in pair.members))
    return pairs + ([together] if len(shipped) > 1 else [])


def _is_shipped_pair(base: Subject, tuned: Subject) -> bool:
    """Two shipped models that only a user has paired are not one."""
    return base.shipped and tuned.shipped and tuned.spec is not None and tuned.spec.base == base.name


def singly_and_pooled(models: Iterable[Subject], pooled: Iterable[Subject]) -> list[Group]:
    """Each model as a group of one, and then the pool of the shipped ones among `pooled`, if several."""
    together = pool("models", pooled)
    return [joined([model]) for model in models] + ([together] if len(together.members) > 1 else [])


def each_model_and_all(suite: str, where: Callable[[Subject], bool] = lambda model: True) -> Scope:
    """Each model that can have this suite, and then their pool: all groups, so that one rule judges both."""

    def scope(catalog: Catalog) -> list[Group]:
        models = [model for one in each_model(suite, where)(catalog) for model in one.members]
        return singly_and_pooled(models, (model for model in models if model.identity.is_default))

    return scope


def with_halves(scope: Scope, seen: Collection[str]) -> Scope:
    """The scope, and any pool in it over again: on its `seen` models alone, and on the others.

    A half that is one model, or that another row already judges, needs no row.
    """

    def halved(catalog: Catalog) -> list[Subject | Group]:
        subjects = list(scope(catalog))
        halves = [
            Group(key, tuple(model for model in whole.members if (model.name in seen) == (key == SEEN)))
            for whole in subjects
            if whole.key.startswith(POOL)
            for key in (SEEN, HELD_OUT)
        ]
        judged = [subject.members for subject in subjects]
        return subjects + [half for half in halves if len(half.members) > 1 and half.members not in judged]

    return halved
