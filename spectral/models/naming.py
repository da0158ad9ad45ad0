"""The subject that a model is under given settings."""

from spectral.evidence.identity import Identity
from spectral.models.settings import Settings
from spectral.models.source import Source
from spectral.text import slug


def identity_of(source: Source, settings: Settings) -> Identity:
    """The model, with every departure from the default protocol. It needs no network."""
    spec, own_suite = source.spec, settings.own_suite
    usual_precisions = ("float32", "float16") if spec and spec.in_float16 else ("float32",)
    usual_format = spec.format if spec else None
    if settings.own_tasks and all(file.verbatim for file in settings.own_tasks.files):
        usual_format = "raw"
    return Identity(
        source.key,
        revision=slug(source.revision) if source.revision not in (None, "main") else "",
        tasks=f"{slug(settings.tasks[0].stem)}-{own_suite.digest[:6]}" if own_suite else "",
        quick=settings.quick,
        limit=settings.limit,
        max_new_tokens=settings.max_new_tokens,
        precision="" if settings.precision in usual_precisions else settings.precision or "",
        format="" if settings.format == usual_format else settings.format or "",
    )
