"""Evidence held in memory, for showing that claims can pass and can fail."""

import numpy as np

from spectral.evidence.format import Manifest, Run
from spectral.harness.claim import declared
from spectral.harness.subjects import Subject, Unmeasured


def run_of(arrays, *, kind="model", suite="phase", protocol=None, **details):
    protocol = {"precision": "float32"} | (protocol or {})
    manifest = Manifest(kind=kind, subject="synthetic", suite=suite, protocol=protocol, details=details)
    return Run(manifest, {name: np.asarray(array) for name, array in arrays.items()})


def subject_of(key, **runs):
    """`subject_of("pythia1b", phase=run)`."""

    def run(suite):
        if suite not in runs:
            raise Unmeasured(f"there is no {suite} run")
        return runs[suite]

    return Subject(key, run)


def judge(test, subject):
    """The judgement of a function in `claims/` on a subject or a group."""
    return declared(test).judge(subject)


def claims_in(module):
    return [claim for test in vars(module).values() if (claim := declared(test))]
