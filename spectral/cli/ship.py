"""`spectral ship`: prepare a model's evidence for committing."""

from pathlib import Path
from typing import Annotated

import typer

from spectral.errors import SpectralError


def ship(
    model: Annotated[
        str, typer.Argument(metavar="KEY", help="A subject from `spectral models` that was measured here.")
    ],
    out: Annotated[
        Path, typer.Option(help="The folder of shipped evidence: fixtures/evidence in a checkout.")
    ],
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
        typer.echo(shipping.ship(run, out, added))
