"""Turning a local run into one that is small enough, and trusted enough, to commit."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from spectral.errors import SpectralError
from spectral.evidence.format import MANIFEST, Run, part_path
from spectral.evidence.index import is_current
from spectral.evidence.store import sealed, write_part
from spectral.evidence.witness import verify
from spectral.files import write_text
from spectral.models.registry import MODELS

_FRACTION = 2.0**12
"""Fits are rounded to a multiple of its inverse, 2.4e-4, which leaves zero bits to compress."""


def ship(run: Run, root: Path) -> Path:
    """Writes `root/<subject>/<suite>`: the run without its singular values, and with its fits rounded."""
    manifest = run.manifest
    spec = MODELS.get(manifest.subject)
    if not (spec and run.path and manifest.protocol["model"] == spec.repo and is_current(manifest)):
        raise SpectralError(
            f"Only a registry model's runs of the default protocol are shipped, not {manifest.subject}."
        )
    verify(run)
    target = root / manifest.subject / manifest.suite
    with TemporaryDirectory() as name:
        draft = Path(name)
        for job in manifest.jobs:
            with np.load(part_path(run.path, job)) as part:
                kept = {
                    key: _rounded(key, part[key])
                    for key in part.files
                    if not key.startswith("singular_values")
                }
            write_part(part_path(draft, job), kept)
        write_text(draft / MANIFEST, sealed(draft, manifest).text())
        if (target / MANIFEST).exists():
            shutil.rmtree(target)
        shutil.copytree(draft, target, copy_function=shutil.copyfile, dirs_exist_ok=True)
    return target


def _rounded(name: str, array: np.ndarray) -> np.ndarray:
    fitted = name.partition(".")[0] in ("alpha", "r2", "track", "checkpoints", "as_printed")
    return np.round(array * _FRACTION) / _FRACTION if fitted else array
