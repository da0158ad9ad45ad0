"""Turning a local run into one that is small enough, trusted enough and ours enough to commit."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from spectral.errors import SpectralError
from spectral.evidence.arrays import SUMMARIES
from spectral.evidence.format import MANIFEST, Arrays, Run, open_run, part_path
from spectral.evidence.index import twin_folders
from spectral.evidence.staleness import require_current
from spectral.evidence.store import copy_run, sealed, write_part
from spectral.evidence.witness import verify
from spectral.files import write_text
from spectral.models.registry import MODELS

_DROPPED = ("singular_values", "probe_states")
_FITS = ("alpha", "r2", "track", "checkpoints", "as_printed")
_FRACTION = 2.0**12
"""Fits are rounded to a multiple of its inverse, 2.4e-4, which leaves zero bits to compress."""


def ship(run: Run, root: Path, added: Arrays | None = None) -> Path:
    """Writes `root/<subject>/<suite>`: the run and its twins, with less detail, and these arrays `added`."""
    identity = run.manifest.identity
    spec = MODELS.get(identity.name)
    if not (spec and run.path and identity.is_default and run.protocol.model == spec.repo):
        raise SpectralError(
            f"Only a registry model's runs of the default protocol are shipped, not {run.manifest.subject}."
        )
    target = root / run.manifest.subject / run.manifest.suite
    with TemporaryDirectory() as name:
        draft = Path(name, "run")
        _write_reduced(run, draft, added or {})
        for folder in twin_folders(run.path):
            _write_reduced(open_run(folder), draft / folder.name, {})
        copy_run(draft, target)
    return target


def _write_reduced(run: Run, folder: Path, added: Arrays) -> None:
    assert run.path is not None
    require_current(run)
    verify(run)
    jobs = [job.model_copy(update={"name": job.stem}) for job in run.manifest.jobs]
    for old, new in zip(run.manifest.jobs, jobs, strict=True):
        with np.load(part_path(run.path, old)) as part:
            arrays = _reduced(part)
        if "index" in arrays:
            arrays |= {name: array[arrays["index"]] for name, array in added.items()}
        write_part(part_path(folder, new), arrays)
    write_text(
        folder / MANIFEST, sealed(folder, run.manifest.model_copy(update={"jobs": tuple(jobs)})).text()
    )


def _reduced(part: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    arrays = {}
    for name in part:
        family = name.partition(".")[0]
        if family in _FITS:
            arrays[name] = np.round(part[name] * _FRACTION) / _FRACTION
        elif family in SUMMARIES:
            mantissa, exponent = np.frexp(part[name])  # Their sizes differ, so they keep digits, not places.
            arrays[name] = np.ldexp(np.round(mantissa * _FRACTION) / _FRACTION, exponent)
        elif family not in _DROPPED:
            arrays[name] = part[name]
    return arrays
