"""`spectral models`: the registry, and the evidence at hand."""

import typer


def models() -> None:
    """List the models known by a short key, and any others that have been measured here."""
    from tabulate import tabulate

    from spectral.evidence.index import index
    from spectral.models.registry import MODELS
    from spectral.text import printable

    found = index()["model"]
    rows = []
    for key in {**MODELS, **found}:
        origins: dict[str, list[str]] = {}
        for suite, entry in found.get(key, {}).items():
            origins.setdefault(entry.origin, []).append(suite)
        evidence = "; ".join(f"{origin}: {', '.join(sorted(suites))}" for origin, suites in origins.items())
        spec = MODELS.get(key)
        known = (spec.repo, spec.format, "yes" if spec.in_paper else "") if spec else ("", "", "")
        rows.append((key, *known, evidence))
    typer.echo(printable(tabulate(rows, ("key", "hub id", "format", "in the paper", "evidence"))))
