"""The commands that record and keep a model's runs: `measure`, `refresh`, `twin`, `ship` and `models`."""

from pathlib import Path
from typing import Annotated

import typer

from spectral.cli import options
from spectral.cli.options import say
from spectral.errors import SpectralError
from spectral.models.registry import MODELS
from spectral.models.settings import OPTIONS, TASK_OPTIONS, Settings
from spectral.models.source import locate

StoredRuns = Annotated[str, typer.Argument(help="A run, a folder of runs, or a key from `spectral models`.")]
ModelFolder = Annotated[str | None, typer.Option(metavar="FOLDER", help="The model, if it was a folder.")]


@options.with_settings(*OPTIONS)
def measure(
    model: options.ModelName,
    settings: Settings,
    suite: Annotated[
        list[str] | None,
        typer.Option(help="phase, texts, dynamics, problems, ood or edits; repeatable. Default: all."),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Record into OUT/<suite> instead of the cache.")] = None,
) -> None:
    """Record a model's spectra on the task suites. Repeat the command to resume it."""
    from spectral.models.opening import open_model

    suites = [settings.suite(name) for name in dict.fromkeys(suite or settings.suite_names)]
    if own := settings.own_tasks:
        say(own.describe(), err=True)
        if settings.generates:
            own.require_grading(only_if_doubtful=True)
    loaded = open_model(locate(model), settings)

    from spectral.recording.refresh import record_suite
    from spectral.report.summary import summary

    failed = []
    for one in suites:
        try:
            say(summary(record_suite(loaded, one, out)))
        except SpectralError as error:
            if len(suites) == 1:
                raise
            failed.append(one.name)
            say(f"Could not record {one.name}. {error}", err=True)
    if failed:
        raise SpectralError(f"{len(failed)} of {len(suites)} suites were not recorded: {', '.join(failed)}.")


@options.with_settings(*options.MACHINE, "tasks", "encoding", *TASK_OPTIONS)
def refresh(
    run: StoredRuns,
    settings: Settings,
    everything: Annotated[bool, typer.Option("--all", help="Also add every array that it lacks.")] = False,
    missing: Annotated[bool, typer.Option("--missing", help="Also add its suite's default arrays.")] = False,
    model: ModelFolder = None,
) -> None:
    """Regrade a run and recompute its stale arrays, in place. Repeat the command to resume it."""
    from spectral.evidence.format import Run
    from spectral.evidence.measurements import MEASUREMENTS
    from spectral.evidence.staleness import staleness
    from spectral.recording.reopening import Reopener, for_each_run, model_of, own_run, suite_of

    reopener, folder = Reopener(), locate(model) if model else None

    def refresh_one(old: Run) -> None:
        if old.manifest.identity.twin is not None:
            raise SpectralError(f"{old.path} is a twin. Run `spectral twin` on the run that holds it.")
        if not (everything or missing or staleness(old.manifest) or old.stale_measurements):
            # It is current only if the tasks and the model that were named are its own.
            if settings.tasks and old.manifest.identity.tasks:
                suite_of(old, settings)
            if folder and old.manifest.kind == "model":
                model_of(old, folder, settings)
            say(f"{old.path} is current.")
            return
        suite, before = suite_of(old, settings), old["correct"]
        opened = reopener.reopen(old, folder, settings)
        from spectral.recording.measure import suite_defaults
        from spectral.recording.refresh import refresh as refreshed

        usual = [entry for entry in suite_defaults(suite, bool(old.manifest.identity.tasks)) if entry.shipped]
        new = refreshed(own_run(old), opened, suite, MEASUREMENTS if everything else usual if missing else ())
        changed = int((new["correct"] != before).sum())
        say(f"{new.path} is refreshed: {changed} of {len(before)} labels changed.")

    for_each_run(run, refresh_one)


@options.with_settings(*options.MACHINE)
def twin(
    run: StoredRuns,
    settings: Settings,
    seed: Annotated[int, typer.Option(min=0, help="Of the random weights.")] = 0,
    model: ModelFolder = None,
) -> None:
    """Record a run's untrained twin, for `spectral contrast`, or add what a stored twin lacks."""
    from spectral.evidence.format import Run
    from spectral.recording.reopening import Reopener, for_each_run, own_run

    reopener, folder = Reopener(), locate(model) if model else None

    def record_one(trained: Run) -> None:
        if trained.protocol.twin is not None:
            raise SpectralError(f"{trained.path} is a twin itself. Name the run that holds it.")
        opened = reopener.reopen(trained, folder, settings, twin=seed)
        from spectral.recording.twin import record_twin

        own = own_run(trained)
        recorded = record_twin(own, opened)
        say(f"The untrained twin (a control, seed {seed}) of {own.path} is in {recorded.path}.")

    for_each_run(run, record_one)


def ship(
    model: Annotated[str, typer.Argument(metavar="KEY", help="From `spectral models`; measured here.")],
    out: Annotated[Path, typer.Option(help="The shipped evidence: fixtures/evidence in a checkout.")],
) -> None:
    """Copy a model's cached runs into OUT/<key>, in the small form that is committed."""
    from spectral.evidence.format import open_run
    from spectral.evidence.index import Index
    from spectral.findings.answers.probe import probe_scores
    from spectral.recording import shipping

    chosen = Index.at_hand().chosen("model", model, named=True)
    cached = [entry for entry in chosen.values() if entry.origin == "cached"]
    if not cached:
        raise SpectralError(f"{model} has no finished run in the cache. Run `spectral measure` on it first.")
    for entry in cached:
        run = open_run(entry.folder)
        added = {"probe_scores": probe_scores(run)} if "probe_states" in run else {}
        say(shipping.ship(run, out, added))


def models() -> None:
    """List the models known by a short key, and any others that have been measured here."""
    from tabulate import tabulate

    from spectral.evidence.index import Index

    index, rows = Index.at_hand(), []
    for key in dict.fromkeys([*MODELS, *index.keys("model")]):
        origins: dict[str, list[str]] = {}
        for suite, entry in index.chosen("model", key, named=True).items():
            origins.setdefault("stale" if entry.stale else entry.origin, []).append(suite)
        evidence = "; ".join(f"{origin}: {', '.join(sorted(suites))}" for origin, suites in origins.items())
        spec = MODELS.get(key)
        known = (spec.repo, spec.format, "yes" if spec.in_paper else "") if spec else ("", "", "")
        rows.append((key, *known, evidence))
    say(tabulate(rows, ("key", "hub id", "format", "in the paper", "evidence")))
