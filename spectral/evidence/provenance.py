"""Where a run came from, without what would give away its owner's machine."""

import platform
import re
import sys
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import PureWindowsPath
from typing import Any

_LIBRARIES = ("spectral-claims", "torch", "transformers", "numpy", "scipy")
_PATH = re.compile(r"(?:^|(?<=[=,]))\s*(?:~[^/\\,]*|\.\.|[A-Za-z]:)?[/\\](?:[^,]|,(?!\s*[/\\~.]))*")
"""A path that starts outside the working folder, alone or in a list. A comma may be part of it."""


def without_paths(word: str) -> str:
    """A word of a command, with each such path cut to its last part. Runs get shared."""
    return _PATH.sub(lambda path: PureWindowsPath(path[0].strip()).name, word)


def provenance() -> dict[str, Any]:
    """The libraries' versions, the command and the time."""
    return {
        "versions": {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES},
        "command": [without_paths(word) for word in sys.argv],
        "recorded": datetime.now(UTC).isoformat(timespec="milliseconds"),
    }
