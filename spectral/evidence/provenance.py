"""Where a run came from, without what would give away its owner's machine."""

import platform
import re
import sys
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import PureWindowsPath
from typing import Any

_LIBRARIES = ("spectral-claims", "torch", "transformers", "numpy", "scipy")
_PATH = re.compile(r"(?:^|(?<=[=,]))\s*(?:~[^/\\,]*|\.\.|[A-Za-z]:)?[/\\](?:[^,]|,(?!\s*[/\\~.]))*")
"""A path that starts outside the working folder, alone or in a list. A comma may be part of it."""
_SYSTEM_PROMPT = ("--system", "--claims-system")


def without_paths(word: str) -> str:
    """A word of a command, with each such path cut to its last part. Runs get shared."""
    return _PATH.sub(lambda path: PureWindowsPath(path[0].strip()).name, word)


def _shareable(command: Sequence[str]) -> Iterator[str]:
    for before, word in zip(["", *command], command, strict=False):
        option, joined, _ = word.partition("=")
        if before in _SYSTEM_PROMPT:
            yield "TEXT"
        else:
            yield f"{option}=TEXT" if joined and option in _SYSTEM_PROMPT else without_paths(word)


def provenance() -> dict[str, Any]:
    """The libraries' versions, the command and the time."""
    return {
        "versions": {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES},
        "command": list(_shareable(sys.argv)),
        "recorded": datetime.now(UTC).isoformat(timespec="milliseconds"),
    }
