"""What was measured: a model or a corpus, and every way in which it departs from the default protocol."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

from spectral.text import slug

_MARKS = {
    "quick": r"(quick)",
    "limit": r"limit(\d+)",
    "max_new_tokens": r"tokens(\d+)",
    "precision": r"(float32|float16|bfloat16)",
    "format": r"(plain|chat|raw)",
    "twin": r"untrained(\d+)",
    "tasks": r"([^=]+-[0-9a-f]{6})",
    "revision": r"(?:revision=)?(.*)",
}
"""How each field is written after an `@`. The first that fits is meant."""
_TYPES = {"quick": bool, "limit": int, "max_new_tokens": int, "twin": int}


@dataclass(frozen=True)
class Identity:
    """A subject's key, such as `smolit135m@quick`, as a record. `str` gives the key back."""

    name: str
    """A registry key; or a hub id, folder or corpus, made safe for a path."""
    revision: str = ""
    tasks: str = ""
    """A task file's name and digest; empty for the built-in suites."""
    quick: bool = False
    limit: int | None = None
    max_new_tokens: int | None = None
    precision: str = ""
    format: str = ""
    twin: int | None = None
    """The seed of an untrained twin, which is a control and never counts as a model."""

    @classmethod
    def parse(cls, key: str) -> Self:
        """The record of a key."""
        name, *marks = key.split("@")
        return cls(name, **dict(map(_field, marks)))

    def __str__(self) -> str:
        return "@".join([self.name, *self.marks])

    @property
    def marks(self) -> list[str]:
        """Its departures from the default protocol, as they are written."""
        marks = []
        if self.revision:
            # A branch may be called `bfloat16`, or look like any other mark.
            bare = slug(self.revision)
            marks.append(bare if _field(bare)[0] == "revision" else f"revision={bare}")
        marks += [self.tasks, "quick" if self.quick else ""]
        numbered = {"limit": self.limit, "tokens": self.max_new_tokens}
        marks += [f"{word}{number}" for word, number in numbered.items() if number is not None]
        marks += [self.precision, self.format, "" if self.twin is None else f"untrained{self.twin}"]
        return [mark for mark in marks if mark]

    @property
    def is_default(self) -> bool:
        """Whether this is the default protocol, on the built-in suites."""
        return self == Identity(self.name)

    def renamed(self, name: str) -> Self:
        """Another model, measured in the same way."""
        return replace(self, name=name)


def _field(mark: str) -> tuple[str, Any]:
    field, found = next(
        (field, found) for field, pattern in _MARKS.items() if (found := re.fullmatch(pattern, mark, re.S))
    )
    return field, _TYPES.get(field, str)(found[1])


def group_key(keys: Iterable[str]) -> str:
    """Subjects that one row compares, so written that `-k` with any of their keys selects the row."""
    return "+".join(keys)


def members_of(key: str) -> tuple[Identity, ...]:
    """The subjects behind a row's key, which may be a group's."""
    return tuple(map(Identity.parse, key.split("+")))
