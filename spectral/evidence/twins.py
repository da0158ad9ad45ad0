"""Where a run's untrained twins are kept, and which of them is its control."""

from pathlib import Path

from spectral.evidence.format import MANIFEST, Run, open_run, read_manifest
from spectral.evidence.staleness import require_current

_TWIN = "twin-"


def twin_folder(run_folder: Path, seed: int) -> Path:
    """A twin lies inside the run that it read, so it travels with it and is never taken for a model."""
    return run_folder / f"{_TWIN}{seed}"


def twin_folders(run_folder: Path) -> list[Path]:
    """The finished twins of a run, lowest seed first."""
    folders = (path.parent for path in run_folder.glob(f"{_TWIN}*/{MANIFEST}"))
    finished = [folder for folder in folders if read_manifest(folder).complete]
    return sorted(finished, key=lambda folder: (len(folder.name), folder.name))


def twin_of(run: Run) -> Run | None:
    """The untrained twin that has read this run's transcripts, if there is one. Its rows are the run's."""
    for folder in twin_folders(run.path) if run.path else ():
        twin = open_run(folder)
        require_current(twin)
        return twin
    return None
