"""`spectral models`: the registry, and the evidence at hand."""

import typer


def models() -> None:
    """List the models known by a short key, and any others that have been measured here."""
    from tabulate import tabulate

    from spectral.evidence.index import Index
    from spectral.models.registry import MODELS
    from spectral.text import printable

    index, rows = Index.at_hand(), []
    for key in dict.fromkeys([*MODELS, *index.keys("model")]):
        origins: dict[str, list[str]] = {}
        for suite, entry in index.chosen("model", key, named=True).items():
            origins.setdefault("stale" if entry.stale else entry.origin, []).append(suite)
        evidence = "; ".join(f"{origin}: {', '.join(sorted(suites))}" for origin, suites in origins.items())
        spec = MODELS.get(key)
        known = (spec.repo, spec.format, "yes" if spec.in_paper else "") if spec else ("", "", "")
        rows.append((key, *known, evidence))
    typer.echo(printable(tabulate(rows, ("key", "hub id", "format", "in the paper", "evidence"))))
