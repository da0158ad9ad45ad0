"""Writing a file so that a crash leaves the old one or the new one, and never a piece."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from spectral.errors import SpectralError

UNFINISHED = ".unfinished"


class Unwritable(SpectralError):
    """Its cause is the system's own error."""


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` when the block ends without an error."""
    draft = path.with_name(f".{path.name}.{uuid4().hex[:8]}{UNFINISHED}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise Unwritable(f"Cannot write {path}: {error.strerror or error}.") from error


def write_text(path: Path, text: str) -> None:
    """In UTF-8, whole or not at all."""
    with replacing(path) as file:
        file.write(text.encode())
