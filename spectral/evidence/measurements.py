"""The table of measurements: each array that is computed from a transcript's states is declared here, once.

A new entry makes no run stale; `spectral refresh --missing` adds it. Raising an entry's version makes its
arrays stale, and no others. `tests/evidence/test_measurements.py` pins each version to its numbers.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import TYPE_CHECKING, Any

import numpy as np

from spectral.engine.solver import Later, SolverQueue
from spectral.evidence import metrics
from spectral.evidence.metrics import Numbers, Sample, together
from spectral.evidence.sinks import PASSAGES, SINK_FREE_SPANS
from spectral.evidence.spans import PAPER_SPANS, PREFIX_SPANS
from spectral.tasks.suites import ADAPTERS, PUBLIC, SUITE_NAMES

if TYPE_CHECKING:
    from spectral.evidence.format import Run

OF_SINGULAR_VALUES = ("effective_rank", "spectral_entropy", "participation_ratio", "matrix_entropy")
SUMMARIES = (*OF_SINGULAR_VALUES, "uncentred_entropy", "first_token_ratio")
"""Columns of a profile, stored as `<name>.whole`. The first four are stored for the paper's three spans."""
GRADED, TASK_FILE = "problems or ood, with labels", "a task file, with responses"
"""Kinds of run, which stand beside the suites' names in `Measurement.suites`."""


@dataclass(frozen=True)
class Measurement:
    """Arrays that are computed, versioned and refreshed together."""

    name: str
    version: int
    suites: Collection[str]
    """Those that store it by default."""
    arrays: Sequence[str]
    function: Callable[[Sequence[Sample]], Iterable[Numbers]]
    """Takes a batch of transcripts, and gives each one's row of the arrays. It may give them lazily."""
    spans: Sequence[str] = ()
    """Those that it reads from `Sample.fits`."""
    twins: bool = False
    """Whether an untrained twin stores it too."""
    shipped: bool = True
    """False for large arrays that no claim needs."""
    follows_answer: bool = False
    """Whether it changes when the grader finds the answer elsewhere."""
    needs_logits: bool = False
    for_claims: bool = False
    """Whether only claims read it, so that a task file's run does without it until they do."""
    derived: Sequence[str] = ()
    """Arrays that shipping fits to its arrays and the labels, and that a change to either removes."""


def _names(families: Iterable[str], spans: Sequence[str]) -> list[str]:
    return [f"{family}.{span}" for family in families for span in spans]


def _fits(*spans: str) -> list[str]:
    return _names(("alpha", "r2", "rank", "distinct_tokens"), spans)


def _queued(start: Callable[[Sample], Later[Numbers]], samples: Sequence[Sample]) -> Iterable[Numbers]:
    """Queues every sample's work now, and waits only when the first row is read."""
    return map(call, [start(sample) for sample in samples])


def _of_spans(arrays: Sequence[str]) -> dict[str, Any]:
    """The fields of an entry whose arrays are all `<metric>.<span>`, by our estimator."""
    each = partial(
        _queued, lambda sample: together({name: metrics.span_metric(sample, name) for name in arrays})
    )
    return {"arrays": arrays, "function": each, "spans": [name.split(".")[1] for name in arrays]}


def _by_the_paper(*spans: str) -> dict[str, Any]:
    each = partial(_queued, partial(metrics.paper_spectra, names=spans))
    return {"arrays": _names(("paper_alpha", "paper_r2"), spans), "function": each, "for_claims": True}


def _without_sinks(*spans: str) -> dict[str, Any]:
    def each(samples: Sequence[Sample]) -> Iterable[Numbers]:
        # The spans follow from the sinks, so the whole batch's are fetched first, in one wait.
        for sinks in [sample.sinks for sample in samples]:
            sinks()
        return _queued(partial(metrics.without_sinks, names=spans), samples)

    return {"arrays": _names(["alpha"], spans), "function": each}


def _one_array(name: str, start: Callable[[Sample], Later[Any]]) -> dict[str, Any]:
    return {"arrays": [name], "function": partial(_queued, lambda sample: together({name: start(sample)}))}


_CONTROLS = ("prompt_tail", "response_unlooped", "prompt_matched", "response_matched")
_WRITING = [span for span in SINK_FREE_SPANS if span not in (*PASSAGES, "response_sinkless")]
_SUMMARIES = _names(OF_SINGULAR_VALUES, PAPER_SPANS) + _names(SUMMARIES[-2:], ["whole"])
_PREDICTING = _names(("effective_rank", "hidden_score"), ["whole_before_answer"])

MEASUREMENTS = (
    Measurement(
        "loops",
        1,
        [*SUITE_NAMES, PUBLIC],
        **_one_array("unlooped_length", lambda sample: partial(np.int32, sample.marks.unlooped_length)),
        twins=True,
    ),
    Measurement("spectra", 1, SUITE_NAMES, **_of_spans(_fits(*PAPER_SPANS)), twins=True),
    Measurement("summaries", 1, SUITE_NAMES, **_of_spans(_SUMMARIES), twins=True),
    Measurement(
        "singular_values",
        1,
        SUITE_NAMES,
        **_of_spans(_names(["singular_values"], PAPER_SPANS)),
        twins=True,
        shipped=False,
    ),
    Measurement("control_spans", 1, ["phase"], **_of_spans(_fits(*_CONTROLS)), twins=True),
    Measurement("sinks", 1, ["phase", "edits", PUBLIC], **_one_array("sinks", lambda sample: sample.sinks)),
    Measurement(
        "sinkless", 1, ["phase", "edits", PUBLIC, ADAPTERS], **_without_sinks("response_sinkless"), twins=True
    ),
    Measurement("sink_free_spans", 1, ["phase"], **_without_sinks(*_WRITING)),
    Measurement("passages", 1, [PUBLIC], **_without_sinks(*PASSAGES)),
    Measurement("other_spans", 1, [], **_of_spans(_fits("whole_tail", "whole_unlooped", *PREFIX_SPANS))),
    Measurement(
        "whole_before_answer",
        1,
        ["problems", "ood"],
        **_of_spans(_fits("whole_before_answer") + _PREDICTING),
        follows_answer=True,
    ),
    Measurement(
        "response_before_answer", 1, [], **_of_spans(_fits("response_before_answer")), follows_answer=True
    ),
    Measurement(
        "paper_spectra", 1, ["phase", "problems", "ood"], **_by_the_paper("whole", "response"), twins=True
    ),
    Measurement("paper_controls", 1, ["phase"], **_by_the_paper("prompt", "response_unlooped"), twins=True),
    Measurement("checkpoints", 1, SUITE_NAMES, **_one_array("checkpoints", metrics.checkpoints)),
    Measurement("track", 1, ["dynamics"], **_one_array("track", metrics.track), shipped=False),
    Measurement(
        "paper_tracks",
        1,
        ["dynamics", TASK_FILE],
        ["windows", "paper_windows", "layer_similarity"],
        partial(_queued, metrics.paper_tracks),
        twins=True,
        for_claims=True,
    ),
    Measurement(
        "entropies",
        1,
        [GRADED],
        **_one_array("entropies", lambda sample: partial(np.array, sample.entropies, np.float32)),
        needs_logits=True,
    ),
    Measurement(
        "chain_of_embedding",
        1,
        [GRADED],
        **_one_array("chain_of_embedding", metrics.chain_of_embedding),
        follows_answer=True,
    ),
    Measurement(
        "probe",
        1,
        [GRADED],
        **_one_array("probe_states", metrics.probe_states),
        shipped=False,
        follows_answer=True,
        derived=["probe_scores"],
    ),
)


def measurement_of(array: str) -> Measurement | None:
    """The entry that gives this array, if any does."""
    return next((entry for entry in MEASUREMENTS if array in (*entry.arrays, *entry.derived)), None)


def defaults(suite: str, *, graded: bool = False, task_file: bool = False) -> list[Measurement]:
    """The entries that a new run of this suite stores."""
    kinds = {suite, GRADED if graded and suite in ("problems", "ood") else "", TASK_FILE if task_file else ""}
    return [entry for entry in MEASUREMENTS if kinds.intersection(entry.suites)]


def lacking_for_claims(run: "Run") -> list[Measurement]:
    """The entries that a task file's run was recorded without, and that claims read."""
    if run.manifest.kind != "model" or not run.manifest.identity.tasks:
        return []
    usual = defaults(run.manifest.suite, task_file=bool(run["response_length"].any()))
    return [entry for entry in usual if entry.for_claims and entry not in run.measurements]


def versions(entries: Iterable[Measurement]) -> dict[str, int]:
    """As a manifest records them."""
    return {entry.name: entry.version for entry in entries}


def compute(entries: Sequence[Measurement], samples: Sequence[Sample]) -> list[Numbers]:
    """Each sample's row of all these entries' arrays. The samples share one `SolverQueue`."""
    fitted, queue = {span for entry in entries for span in entry.spans}, SolverQueue()
    samples = [replace(sample, fitted=fitted, queue=queue) for sample in samples]
    rows: list[Numbers] = [{} for _ in samples]
    for queued in [entry.function(samples) for entry in entries]:
        for row, numbers in zip(rows, queued, strict=True):
            row |= numbers
    return rows
