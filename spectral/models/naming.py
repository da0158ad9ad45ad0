"""The subject that a model is under given settings."""

from spectral.models.settings import Settings
from spectral.models.source import Source
from spectral.text import slug


def subject_of(source: Source, settings: Settings) -> str:
    """The model's key, marked with every departure from the default protocol."""
    spec = source.spec
    usual = ("float32", "float16") if spec and spec.in_float16 else ("float32",)
    marks = [
        settings.tasks
        and settings.own_suite
        and f"{slug(settings.tasks.stem)}-{settings.own_suite.digest[:6]}",
        settings.quick and "quick",
        settings.limit and f"limit{settings.limit}",
        settings.max_new_tokens and f"tokens{settings.max_new_tokens}",
        settings.precision not in usual and settings.precision,
        settings.format != (spec and spec.format) and settings.format,
    ]
    return "@".join([source.key, *map(str, filter(None, marks))])
