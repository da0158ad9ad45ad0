"""Opening stored runs again, with their model and tasks, to change them. Shipped runs are copied first."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from spectral.errors import SpectralError
from spectral.evidence import index
from spectral.evidence.format import Run, open_run, run_folders
from spectral.evidence.staleness import todays_suite
from spectral.evidence.store import copy_run, folder_for
from spectral.models.opening import open_model
from spectral.models.registry import find
from spectral.models.settings import Settings
from spectral.models.source import Source
from spectral.tasks.suites import SCRIPTED, reduced
from spectral.tasks.task import Suite

if TYPE_CHECKING:
    from spectral.models.loading import Model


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
        return [entry.folder for entry in chosen.values() if entry.suite not in SCRIPTED]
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


def model_of(run: Run, folder: Source | None, settings: Settings) -> tuple[Source, Settings]:
    """The model that made a run, in its precision and format. A run does not know a model's `folder`."""
    protocol = run.protocol
    if folder is None and not run.manifest.details.get("on_hub"):
        raise SpectralError(
            f"{run.path} was made by the model in a folder, {protocol.model}. Name it with --model."
        )
    source = folder or Source(protocol.model, find(protocol.model), revision=protocol.weights)
    if source.weights != protocol.weights:
        raise SpectralError(f"{source.name} does not hold the weights and tokenizer that made {run.path}.")
    return source, replace(settings, precision=protocol.precision, format=protocol.format)


class Reopener:
    """Keeps one model open, for several runs of it in a row."""

    _held: "Model | None" = None

    def open(self, source: Source, settings: Settings, twin: int | None = None) -> "Model":
        """The model with exactly these settings."""
        held = self._held
        if held is None or (held.source, held.settings, held.twin) != (source, settings, twin):
            self._held = held = None  # So that two models are never in memory together.
            self._held = held = open_model(source, settings, twin=twin)
        return held

    def reopen(self, run: Run, folder: Source | None, settings: Settings, twin: int | None = None) -> "Model":
        """The model that made a run, in its revision and precision, for teacher forcing its transcripts."""
        source, settings = model_of(run, folder, settings)
        if self._held and self._held.twin == twin and _has_made(self._held, run):
            return self._held
        return self.open(source, settings, twin)


def _has_made(model: "Model", run: Run) -> bool:
    """The format matters only for a chat run: a model in another format does not know its end of turn."""
    made, source = run.protocol, model.source
    same = (source.label, source.weights, model.precision) == (made.model, made.weights, made.precision)
    return same and (made.format != "chat" or model.format == "chat")


def suite_of(run: Run, settings: Settings) -> Suite:
    """The tasks that a run was made on: built in, or from the task file that the settings name."""
    identity, name = run.manifest.identity, run.manifest.suite
    as_then = replace(settings, format=run.protocol.format, max_new_tokens=identity.max_new_tokens)
    if not identity.tasks:
        suite = todays_suite(identity, name)
    elif (own := as_then.own_suite) is None:
        raise SpectralError(
            f"{run.path} was made on a task file, {identity.tasks}. Give --tasks and its options again."
        )
    else:
        suite = reduced(own, identity.quick, identity.limit, identity.max_new_tokens)
    if suite.digest != run.protocol.tasks:
        remedy = (
            "Give the file and the options that it was measured with, or measure"
            if identity.tasks
            else "Measure"
        )
        raise SpectralError(
            f"{run.path} was made on other prompts or answers, or they were read in another way. "
            f"{remedy} again."
        )
    return suite
