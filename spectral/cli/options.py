"""Options that several commands share."""

from typing import Annotated, Literal

import typer

from spectral.models.registry import PromptFormat

ModelName = Annotated[str, typer.Argument(metavar="MODEL", help="A registry key, a hub id or a folder.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda, cuda:N or mps. Default: the best one present.")]
DeviceMap = Annotated[
    Literal["auto", "balanced", "sequential"] | None,
    typer.Option(help="Spread a model that is too large for one GPU, with accelerate."),
]
Precision = Annotated[
    Literal["float32", "float16", "bfloat16"] | None,
    typer.Option(help="Default: float32; for the paper's models on a GPU, float16."),
]
Format = Annotated[
    PromptFormat | None,
    typer.Option(help="Prompt format. Default: the registry's; otherwise chat if there is a template."),
]
TrustRemoteCode = Annotated[bool, typer.Option("--trust-remote-code", help="Run code that the model brings.")]
