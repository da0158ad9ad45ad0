"""Whether today's code would give a run's numbers again. This compares versions and digests, offline."""

from dataclasses import dataclass
from pathlib import Path

from spectral.engine.fit import ESTIMATOR
from spectral.engine.windows import WINDOW
from spectral.errors import SpectralError
from spectral.evidence.format import Manifest, Run, refresh_command, twin_command
from spectral.evidence.identity import Identity
from spectral.evidence.protocol import CORPUS_VERSION, ModelProtocol
from spectral.tasks.grader.labels import GRADER
from spectral.tasks.suites import SCRIPTED, SUITE_NAMES, builtin_suite, reduced
from spectral.tasks.task import PROMPTS, Suite


@dataclass(frozen=True)
class Staleness:
    """Why a run is not judged as it is."""

    cause: str
    refreshable: bool = True
    """False if its transcripts are not those that today's code would get."""


def todays_suite(identity: Identity, name: str) -> Suite:
    """The part of a built-in suite that this subject is measured on."""
    return reduced(builtin_suite(name), identity.quick, identity.limit, identity.max_new_tokens)


def staleness(manifest: Manifest, *, labels: bool = True) -> Staleness | None:
    """None if the run is current, or without `labels`, if all is that the grader does not decide.

    Files of tasks are not available here; measuring checks them. Single arrays can be stale in a
    current run: see `Run.stale_measurements`.
    """
    protocol = manifest.protocol
    if not isinstance(protocol, ModelProtocol):
        current = protocol.method == CORPUS_VERSION
        return None if current else Staleness("it was made by another method", refreshable=False)
    if not manifest.identity.tasks and not _on_todays_tasks(manifest.identity, manifest.suite, protocol):
        return Staleness("its tasks are not today's", refreshable=False)
    if protocol.twin is None and protocol.prompts != PROMPTS[protocol.format]:
        return Staleness(f"{protocol.format} prompts are now built in another way")
    if (protocol.estimator, protocol.window) != (ESTIMATOR, WINDOW):
        return Staleness("its α was fitted in another way")
    if labels and protocol.grader not in (None, GRADER):
        return Staleness("its labels come from another grader")
    return None


def _on_todays_tasks(identity: Identity, name: str, protocol: ModelProtocol) -> bool:
    if name not in SUITE_NAMES:
        return name in SCRIPTED
    suite = todays_suite(identity, name)
    return (suite.digest, suite.max_new_tokens) == (protocol.tasks, protocol.max_new_tokens)


def stale_message(manifest: Manifest, folder: Path | None) -> str:
    """Why the run is stale and what mends it; empty if it is current."""
    stale = staleness(manifest)
    if stale is None:
        return ""
    remedy = "Measure it again."
    if manifest.identity.twin is not None:
        remedy = f"Record it again: {twin_command(manifest, folder and folder.parent)}"
    elif manifest.suite in SCRIPTED:
        remedy = "Repeat the script in examples/ that recorded it."
    elif stale.refreshable:
        # Regrading alone would leave it without arrays that most rows read.
        everything = " --all" if manifest.of_first_format else ""
        remedy = f"Refresh it, with no generating: {refresh_command(manifest, folder)}{everything}"
    return f"The {manifest.suite} run of {manifest.subject} is stale: {stale.cause}. {remedy}"


def require_current(run: Run, *, labels: bool = True) -> None:
    """Raises if the run is stale. An older grader is no fault for a caller that reads no `labels`."""
    if staleness(run.manifest, labels=labels):
        raise SpectralError(stale_message(run.manifest, run.path))
