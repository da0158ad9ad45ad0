"""The subjects of one pytest run, and their evidence: found, or measured when it is first asked for."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from spectral.errors import SpectralError
from spectral.evidence.format import MANIFEST, Run, open_run, twin_command
from spectral.evidence.identity import members_of
from spectral.evidence.index import Entry, Index, Kind, Origin, index_of
from spectral.evidence.measurements import lacking_for_claims
from spectral.evidence.metrics import Sample
from spectral.evidence.twins import twin_of
from spectral.evidence.witness import verify
from spectral.harness.measuring import Measurer
from spectral.harness.selection import Selection
from spectral.harness.subjects import Group, Stale, Subject, Unmeasured, joined
from spectral.harness.wording import CORPORA
from spectral.models.registry import MODELS
from spectral.recording.custom import VALUES, CustomMeasurement
from spectral.tasks.suites import SCRIPTED


class EvidenceCatalog:
    """`accepted` are the keys of the user's own baseline, by which pairs are remembered."""

    def __init__(
        self,
        request: Selection,
        aloud: Callable[[], AbstractContextManager[object]] = nullcontext,
        index: Index | None = None,
        accepted: Iterable[str] = (),
    ) -> None:
        self._request = request
        self._index = index or Index.at_hand(shipped_only=request.shipped_only)
        self._began = time.time()
        self._runs: dict[tuple[str, str], Run | Exception] = {}
        self._chosen: dict[tuple[Kind, str], dict[str, Entry]] = {}
        self._mentioned = list(request.mentioned)
        self.measurer = Measurer(request, aloud)
        self.origins: dict[Run, Origin] = {}
        self.used: list[Run] = []
        """The runs handed out since this was last cleared."""

        keys = [*MODELS, *self._index.keys("model"), *request.mentioned, *request.models]
        models = {key: self._subject("model", key) for key in keys}
        self.models = list(models.values())
        corpora = dict.fromkeys([*CORPORA, *self._index.keys("corpus"), *request.corpora])
        self.corpora = [self._subject("corpus", key) for key in corpora]
        registered = [
            (str(model.identity.renamed(model.spec.base)), model.key)
            for model in self.models
            if model.spec and model.spec.base
        ]
        remembered = [tuple(map(str, pair)) for pair in map(members_of, accepted) if len(pair) == 2]
        self.pairs: list[Group] = [
            joined(models[key] for key in pair)
            for pair in dict.fromkeys([*registered, *request.pairs, *remembered])
            if all(key in models and not models[key].identity.tasks for key in pair)
        ]

    @classmethod
    def of_judged(cls, request: Selection, origins: Mapping[Path, Origin]) -> Self:
        """Exactly these runs, so that a report shows what was judged, in whichever process that was."""
        return cls(
            replace(request, models={}, mentioned={}, corpora={}, replay=False), index=index_of(origins)
        )

    def everything(self) -> list[Run]:
        """Every run that is current."""
        kinds: dict[Kind, list[Subject]] = {"model": self.models, "corpus": self.corpora}
        return [
            subject.run(suite)
            for kind, subjects in kinds.items()
            for subject in subjects
            for suite, entry in sorted(self._entries(kind, subject.key).items())
            if not entry.stale
        ]

    def keep_mentioned(self, keys: Collection[str]) -> None:
        """A model that `-k` mentions is named only if one of its own rows survived selection."""
        self._mentioned = [key for key in self._mentioned if key in keys]

    @property
    def asked(self) -> list[str]:
        """The subjects that may be measured."""
        return list(dict.fromkeys([*self._mentioned, *self._request.models, *self._request.corpora]))

    def has_evidence(self, key: str) -> bool:
        """Whether this model or corpus has any run, or is about to be measured."""
        return any(subject.key == key and subject.expected for subject in (*self.models, *self.corpora))

    def _subject(self, kind: Kind, key: str) -> Subject:
        expected = key in self._index.keys(kind) or key in self.asked
        shipped = self._index.shipped_suites(kind, key)
        # Naming a shipped model with -k downloads nothing for the suites that it was shipped without.
        settled = shipped and key not in (*self._request.models, *self._request.corpora)
        only = frozenset(self._index.chosen(kind, key, named=key in self.asked)) if settled else None
        run, twin = partial(self._run, kind, key), partial(self._twin, key)
        return Subject(key, run, shipped, expected, twin, partial(self._custom, kind, key), only)

    def _entries(self, kind: Kind, key: str) -> dict[str, Entry]:
        if (kind, key) not in self._chosen:
            precision = self._request.settings.precision
            self._chosen[kind, key] = self._index.chosen(
                kind, key, named=key in self.asked, precision=precision
            )
        return self._chosen[kind, key]

    def _run(self, kind: Kind, key: str, suite: str) -> Run:
        return self._once((key, suite), lambda: self._checked(kind, key, suite))

    def _twin(self, key: str, suite: str) -> Run:
        run = self._run("model", key, suite)
        return self._once((key, f"twin of {suite}"), lambda: self._checked_twin(key, run))

    def _custom(
        self, kind: Kind, key: str, suite: str, function: Callable[[Sample], Any], version: int
    ) -> np.ndarray:
        if kind != "model":
            raise SpectralError(f"{key} is a corpus, which has no hidden states to measure.")
        measurement = CustomMeasurement(self._run(kind, key, suite), function, version)
        found = measurement.cached()
        if found is None and key not in self.asked:
            option = f"-k {key}" if key in MODELS else "--claims-model and the options that measured it"
            # Stale, so that editing the function does not cost the user their accepted verdicts.
            raise Stale(f"to compute {function.__name__}, name the model to pytest: {option}")
        return (found or self.measurer.custom(key, measurement))[VALUES]

    def _once(self, name: tuple[str, str], find: Callable[[], Run]) -> Run:
        if name not in self._runs:
            try:
                self._runs[name] = find()
            except (Unmeasured, SpectralError) as error:
                self._runs[name] = error
        run = self._runs[name]
        if isinstance(run, Exception):
            raise run.with_traceback(None)
        if run in self.origins:  # A twin is a control, and no row is said to rest on it as on a model.
            self.used.append(run)
        return run

    def _checked_twin(self, key: str, run: Run) -> Run:
        twin = twin_of(run)
        if (twin is None or twin.stale_measurements) and key in self.asked and self.origins[run] != "shipped":
            twin = self.measurer.twin(key, run).strictly()
        if twin is None:
            raise Unmeasured(f"to record its untrained twin: {twin_command(run.manifest, run.path)}")
        verify(twin)
        return twin

    def _checked(self, kind: Kind, key: str, suite: str) -> Run:
        entry = self._entries(kind, key).get(suite)
        origin: Origin
        if self._is_to_be_measured(key, suite, entry):
            run = self.measurer.measure(key, suite)
            assert run.path is not None
            origin = "cached" if (run.path / MANIFEST).stat().st_mtime < self._began else "measured now"
        elif entry is None:
            raise Unmeasured(f"to measure it: {_command(kind, key, suite)}")
        elif entry.stale:
            raise Stale(entry.stale)
        else:
            run, origin = open_run(entry.folder), entry.origin
            if (
                (run.stale_measurements or lacking_for_claims(run))
                and origin == "cached"
                and key in self.asked
            ):
                run = self.measurer.measure(key, suite)
        run = run.strictly()
        verify(run)
        if self._request.replay and kind == "model" and suite not in SCRIPTED:
            self.measurer.replay(key, run)
        self.origins[run] = origin
        return run

    def _is_to_be_measured(self, key: str, suite: str, entry: Entry | None) -> bool:
        if suite in SCRIPTED:
            return False
        if key in self._request.corpora:
            return suite != "tuning" or self._request.tuning
        if key not in self._mentioned or key in self._request.models:
            return key in self._request.models
        if entry is None or entry.stale:
            return True
        wanted = self._request.settings.precision
        return entry.manifest is not None and wanted not in (None, entry.manifest.protocol.precision)


def _command(kind: Kind, key: str, suite: str) -> str:
    if kind == "corpus":
        return "pytest claims --claims-corpus=PATH" + (" --claims-tuning" if suite == "tuning" else "")
    return (
        f"pytest claims -k {key}"
        if key in MODELS
        else "pytest claims --claims-model=ID, with the same options"
    )
