"""The stored runs that a command is asked to change. A shipped run is never changed in place."""

from collections.abc import Callable
from pathlib import Path

from spectral.errors import SpectralError
from spectral.evidence import index
from spectral.evidence.format import Run, open_run, run_folders
from spectral.evidence.store import copy_run, folder_for


def for_each_run(name: str, action: Callable[[Run], None]) -> None:
    """Acts on a run's folder, a folder of runs, or a subject's runs. One that fails stops no other."""
    failures = []
    for folder in _folders_named(name):
        try:
            action(open_run(folder))
        except SpectralError as error:
            failures.append(str(error))
    if failures:
        raise SpectralError("\n".join(dict.fromkeys(failures)))


def _folders_named(name: str) -> list[Path]:
    folder = Path(name).expanduser()
    if folder.exists():
        return run_folders(folder)
    if chosen := index.Index.at_hand().chosen("model", name, named=True):
        return [entry.folder for entry in chosen.values()]
    raise SpectralError(f"{name} is no folder, and no subject that `spectral models` lists evidence for.")


def own_run(run: Run) -> Run:
    """The run, to be changed. A shipped run is copied into the cache, and the copy is given."""
    assert run.path is not None
    if not run.path.resolve().is_relative_to(index.SHIPPED.resolve()):
        return run
    copy = folder_for(run.manifest)
    if not copy.exists():
        copy_run(run.path, copy, replace=False)  # Another process may have begun to work in one.
    return open_run(copy)
