"""`spectral ship`: prepare a model's evidence for committing."""

from pathlib import Path
from typing import Annotated

import typer

from spectral.errors import SpectralError


def ship(
    model: Annotated[str, typer.Argument(metavar="KEY", help="A registry key that was measured here.")],
    out: Annotated[
        Path, typer.Option(help="The folder of shipped evidence: fixtures/evidence in a checkout.")
    ],
) -> None:
    """Copy a model's cached runs into OUT/<key>, without their singular values."""
    from spectral.evidence.format import open_run
    from spectral.evidence.index import Index
    from spectral.recording import shipping

    chosen = Index.at_hand().chosen("model", model, named=True)
    cached = [entry for entry in chosen.values() if entry.origin == "cached"]
    if not cached:
        raise SpectralError(f"{model} has no finished run in the cache. Run `spectral measure` on it first.")
    for entry in cached:
        typer.echo(shipping.ship(open_run(entry.folder), out))
