"""The subjects of one pytest run, and their evidence: found, or measured when it is first asked for."""

import time
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from spectral.errors import DamagedRun, SpectralError
from spectral.evidence.format import MANIFEST, Run, open_run, read_manifest
from spectral.evidence.index import Entry, Index, arranged, index
from spectral.evidence.store import record
from spectral.evidence.witness import verify
from spectral.harness.request import Request
from spectral.harness.subjects import Group, Subject, Unmeasured, joined
from spectral.models.registry import MODELS
from spectral.models.settings import Settings
from spectral.models.source import Source, locate

if TYPE_CHECKING:
    from spectral.models.loading import Model

SHIPPED_CORPORA = ("wikipedia", "warandpeace", "french", "stdlib")
_CUSTOM_SUITES = ("problems",)
T = TypeVar("T")


class EvidenceCatalog:
    def __init__(
        self,
        request: Request,
        aloud: Callable[[], AbstractContextManager[object]],
        found: Index | None = None,
    ) -> None:
        self._request, self._aloud = request, aloud
        self._index = found or index(shipped_only=request.shipped_only, precision=request.settings.precision)
        self._began = time.time()
        self._runs: dict[tuple[str, str], Run | Exception] = {}
        self._loaded: tuple[tuple[Source, Settings], Model] | None = None
        self._mentioned = dict(request.mentioned)
        self.origins: dict[Run, str] = {}
        self.used: list[Run] = []
        """The runs handed out since this was last cleared."""
        self.failures: dict[str, str] = {}
        """Why each subject that was asked for could not be measured."""

        asked = {**request.mentioned, **request.models}
        models = {key: self._subject("model", key) for key in {**MODELS, **self._index["model"], **asked}}
        self.models = list(models.values())
        corpora = dict.fromkeys([*SHIPPED_CORPORA, *self._index["corpus"], *request.corpora])
        self.corpora = [self._subject("corpus", key) for key in corpora]
        pairs = [
            (m.spec.base + m.key.removeprefix(m.stem), m.key) for m in self.models if m.spec and m.spec.base
        ]
        self.pairs: list[Group] = [
            joined(models[key] for key in pair)
            for pair in dict.fromkeys([*pairs, *request.pairs])
            if all(key in models and models[key].suites is None for key in pair)
        ]

    @classmethod
    def of_judged(cls, request: Request, origins: Mapping[Path, str]) -> Self:
        """Exactly these runs, so that a report shows what was judged, in whichever process that was."""
        found = arranged(Entry(folder, origin, read_manifest(folder)) for folder, origin in origins.items())
        return cls(replace(request, models={}, mentioned={}, corpora={}, replay=False), nullcontext, found)

    def everything(self) -> list[Run]:
        subjects = (("model", self.models), ("corpus", self.corpora))
        return [
            subject.run(suite)
            for kind, some in subjects
            for subject in some
            for suite in sorted(self._index[kind].get(subject.key, {}))
        ]

    def keep_mentioned(self, keys: Collection[str]) -> None:
        """A model that `-k` mentions is measured only if one of its own rows survived selection."""
        self._mentioned = {key: source for key, source in self._mentioned.items() if key in keys}

    @property
    def asked(self) -> list[str]:
        return list({**self._mentioned, **self._request.models, **self._request.corpora})

    def _subject(self, kind: str, key: str) -> Subject:
        # A task file's mark is its name and digest; no other mark has a hyphen.
        custom = "-" in key.partition("@")[2]
        expected = key in self._index[kind] or key in self.asked
        return Subject(key, partial(self._run, kind, key), _CUSTOM_SUITES if custom else None, expected)

    def _run(self, kind: str, key: str, suite: str) -> Run:
        if (key, suite) not in self._runs:
            try:
                self._runs[key, suite] = self._checked(kind, key, suite)
            except (Unmeasured, SpectralError) as error:
                self._runs[key, suite] = error
        run = self._runs[key, suite]
        if isinstance(run, Exception):
            raise run.with_traceback(None)
        self.used.append(run)
        return run

    def _checked(self, kind: str, key: str, suite: str) -> Run:
        entry = self._index[kind].get(key, {}).get(suite)
        optional = suite == "tuning" and not self._request.tuning
        forced = key in self._request.models or (key in self._request.corpora and not optional)
        wanted = self._request.settings.precision
        stale = entry and entry.manifest and wanted not in (None, entry.manifest.protocol["precision"])
        if forced or (key in self._mentioned and (entry is None or stale)):
            run = self._attempt(key, lambda: self._measure(key, suite))
            assert run.path is not None
            origin = "cached" if (run.path / MANIFEST).stat().st_mtime < self._began else "measured now"
        elif entry:
            run, origin = open_run(entry.folder), entry.origin
        else:
            raise Unmeasured(f"to measure it: {_command(kind, key, suite)}")
        verify(run)
        if self._request.replay and kind == "model":
            self._replay(key, run)
        self.origins[run] = origin
        return run

    def _attempt(self, key: str, action: Callable[[], T]) -> T:
        if key not in self.failures:
            try:
                with self._aloud():
                    return action()
            except DamagedRun:
                raise
            except SpectralError as error:
                self.failures[key] = str(error)
        raise Unmeasured(f"{key} could not be measured here")

    def _measure(self, key: str, suite: str) -> Run:
        settings = self._request.settings
        if key in self._request.corpora:
            from spectral.corpus.recording import corpus_plan

            path, name = self._request.corpora[key], key.partition("@")[0]
            return record(corpus_plan(path, suite, name=name, quick=settings.quick, device=settings.device))
        model = self._model(self._request.models.get(key) or self._mentioned[key], settings)
        from spectral.recording.plan import model_plan

        return record(model_plan(model, settings.suite(suite)))

    def _model(self, source: Source, settings: Settings) -> "Model":
        if self._loaded is None or self._loaded[0] != (source, settings):
            self._loaded = None  # One model at a time.
            from spectral.models.opening import open_model

            self._loaded = (source, settings), open_model(source, settings)
        return self._loaded[1]

    def _replay(self, key: str, run: Run) -> None:
        protocol = run.manifest.protocol
        source = self._request.models.get(key)
        if source is None and not run.manifest.details.get("on_hub"):
            raise Unmeasured(f"to replay {key}, give its folder with --claims-model")
        source = source or replace(locate(protocol["model"]), revision=protocol["weights"])
        settings = replace(self._request.settings, precision=protocol["precision"])
        network = self._attempt(key, lambda: self._model(source, settings).network)
        from spectral.models.memory import shortage_explained
        from spectral.recording.replay import replay

        with shortage_explained():
            replay(run, network)


def _command(kind: str, key: str, suite: str) -> str:
    if kind == "corpus":
        return "pytest claims --claims-corpus=PATH" + " --claims-tuning" * (suite == "tuning")
    return (
        f"pytest claims -k {key}"
        if key in MODELS
        else "pytest claims --claims-model=ID, with the same options"
    )
