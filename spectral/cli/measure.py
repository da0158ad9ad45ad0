"""`spectral measure`: record a model's evidence."""

from pathlib import Path
from typing import Annotated

import typer

from spectral.cli import options
from spectral.text import printable


def measure(
    model: options.ModelName,
    suite: Annotated[
        list[str] | None,
        typer.Option(help="phase, texts, dynamics, problems or ood; repeatable. Default: all."),
    ] = None,
    tasks: Annotated[
        Path | None, typer.Option(help="Your own tasks: JSONL, JSON, CSV, TSV or Parquet.")
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(help="FIELD=COLUMN for the task file, such as prompt=Body+Question; repeatable."),
    ] = None,
    limit: Annotated[int | None, typer.Option(help="At most this many tasks of each suite.")] = None,
    max_new_tokens: Annotated[int | None, typer.Option(help="Default: 200; for dynamics, 500.")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Fewer tasks and shorter responses.")] = False,
    out: Annotated[Path | None, typer.Option(help="Record into OUT/<suite> instead of the cache.")] = None,
    batch_size: Annotated[int | None, typer.Option(help="Default: what fits in memory, up to 128.")] = None,
    device: options.Device = None,
    device_map: options.DeviceMap = None,
    precision: options.Precision = None,
    format: options.Format = None,
    trust_remote_code: options.TrustRemoteCode = False,
) -> None:
    """Record a model's spectra on the task suites. Repeat the command to resume it."""
    from spectral.models.opening import open_model
    from spectral.models.settings import Settings
    from spectral.models.source import locate

    settings = Settings(
        device=device,
        device_map=device_map,
        precision=precision,
        format=format,
        batch_size=batch_size,
        quick=quick,
        limit=limit,
        max_new_tokens=max_new_tokens,
        tasks=tasks,
        columns=tuple(column or ()),
        trust_remote_code=trust_remote_code,
    )
    suites = [settings.suite(name) for name in suite or settings.suite_names]
    loaded = open_model(locate(model), settings)

    from spectral.evidence.store import record
    from spectral.recording.plan import model_plan
    from spectral.report.summary import summary

    for plan in [model_plan(loaded, one) for one in suites]:
        typer.echo(printable(summary(record(plan, out))))
