"""What a pytest command line asks to have measured."""

import re
from argparse import Namespace
from dataclasses import dataclass, fields

from spectral.errors import SpectralError
from spectral.models.naming import subject_of
from spectral.models.registry import MODELS
from spectral.models.settings import Settings
from spectral.models.source import Source, locate


@dataclass(frozen=True)
class Request:
    """Subjects are keyed as their rows are."""

    settings: Settings
    models: dict[str, Source]
    """Measured here, whatever is shipped."""
    mentioned: dict[str, Source]
    """Named in `-k`: measured only where they have no evidence."""
    pairs: list[tuple[str, str]]
    corpora: dict[str, str]
    tuning: bool
    replay: bool
    shipped_only: bool


def parse(options: Namespace) -> Request:
    """Touches neither the network nor any model."""
    given = {field.name: getattr(options, f"claims_{field.name}", None) for field in fields(Settings)}
    settings = Settings(**given | {"columns": tuple(options.claims_column)})  # type: ignore[arg-type]
    models: dict[str, Source] = {}

    def add(name: str) -> str:
        source = locate(name)
        key = subject_of(source, settings)
        models[key] = source
        return key

    for name in options.claims_model:
        add(name)
    pairs = []
    for pair in options.claims_pair:
        if len(names := [name.strip() for name in pair.split(",")]) != 2 or names[0] == names[1]:
            raise SpectralError(f"--claims-pair takes a base model and its fine-tune, as A,B; not {pair!r}.")
        pairs.append((add(names[0]), add(names[1])))
    corpora = {_corpus_key(path, settings.quick): path for path in options.claims_corpus}
    if options.claims_shipped_only and (models or corpora):
        raise SpectralError("--claims-shipped-only measures nothing, so it takes no model, pair or corpus.")

    words = [] if options.claims_shipped_only else re.findall(r"\w+", options.keyword.lower())
    sources = [locate(word) for word in dict.fromkeys(words) if word in MODELS]
    mentioned = {subject_of(source, settings): source for source in sources}
    if settings.tasks and not (models or mentioned):
        raise SpectralError("--claims-tasks needs a model: add --claims-model=ID.")
    return Request(
        settings,
        models,
        mentioned,
        pairs,
        corpora,
        options.claims_tuning,
        options.claims_replay,
        options.claims_shipped_only,
    )


def _corpus_key(path: str, quick: bool) -> str:
    """Named after its contents too, so that an edited corpus is a new subject."""
    from spectral.corpus.recording import corpus_plan

    if path == "-":
        raise SpectralError("--claims-corpus reads its text more than once, so it takes a file or a folder.")
    manifest = corpus_plan(path, "spectrum", quick=quick).manifest
    name, at, mark = manifest.subject.partition("@")
    return f"{name}-{manifest.protocol['tasks'][:6]}{at}{mark}"
