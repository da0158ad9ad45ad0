"""The plan that records one suite on one model, a batch at a time."""

from collections.abc import Sequence

import numpy as np
from rich.console import Console

from spectral.engine.fit import ESTIMATOR
from spectral.engine.windows import WINDOW
from spectral.errors import SpectralError
from spectral.evidence.format import Arrays, Job, Manifest, join
from spectral.evidence.store import Plan, Report
from spectral.evidence.witness import witness
from spectral.models import decoding, prompts
from spectral.models.fingerprint import fingerprint
from spectral.models.loading import Model
from spectral.models.naming import subject_of
from spectral.recording import measure
from spectral.recording.recorder import Numbers, Recorder
from spectral.recording.spectra import overflow
from spectral.tasks.task import Suite

_WITNESS_TEXT = (
    "The lighthouse keeper counted 27 ships on Monday, 14 more on Tuesday, and none at all on Sunday."
)
_WITNESS_TOKENS = 12


def model_plan(model: Model, suite: Suite) -> Plan:
    # Every model reads the fixed texts in one format, or a pair's difference would be its templates'.
    style = "plain" if suite.name == "texts" else model.format
    encoded = [prompts.encode_task(model.tokenizer, style, task) for task in suite.tasks]
    limits = _limits(model, suite, encoded)

    def measured(row: int, transcript: decoding.Transcript) -> Numbers:
        pieces = list(prompts.pieces(model.tokenizer, transcript.prompt, transcript.response))
        return measure.measure(suite, row, transcript, encoded[row], pieces)

    recorder = Recorder(model, suite.tasks, encoded, limits, measured)
    lengths, batches = recorder.lengths, recorder.shares()
    jobs = [Job(name="witness", cost=_WITNESS_TOKENS)]
    jobs += [
        Job(name=f"batch-{at:04}", spec=rows, cost=sum(lengths[row] for row in rows))
        for at, rows in enumerate(batches)
    ]
    protocol = {
        "model": model.source.label,
        "weights": model.source.weights,
        "precision": model.precision,
        "format": style,
        "tasks": suite.digest,
        "max_new_tokens": suite.max_new_tokens,
        "estimator": ESTIMATOR,
        "window": WINDOW,
    }
    manifest = Manifest(
        kind="model",
        subject=subject_of(model.source, model.settings),
        suite=suite.name,
        protocol=protocol,
        details=model.facts | {"batch_size": max(map(len, batches)), "on_hub": not model.source.is_folder},
        jobs=tuple(jobs),
    )

    def work(job: Job, report: Report) -> Arrays:
        if job.name == "witness":
            return _witness(model)
        done = recorder.record(job.spec, report)
        return {name: join([np.asarray(numbers[name])[None] for numbers in done]) for name in done[0]}

    return Plan(manifest, work)


def _limits(model: Model, suite: Suite, encoded: Sequence[prompts.Encoded]) -> list[int]:
    """The most tokens to generate for each task. No text is ever cut to fit."""
    limits = []
    for task, item in zip(suite.tasks, encoded, strict=True):
        room = model.context - item.length
        if room < (item.response is None):
            raise SpectralError(
                f"{task.origin or 'Task ' + task.id}: its {item.length:,} tokens do not fit the context of "
                f"{model.source.label}, which is {model.context:,}. Shorten it or leave it out."
            )
        limits.append(min(room, suite.max_new_tokens) if item.response is None else 0)
    if short := sum(0 < limit < suite.max_new_tokens for limit in limits):
        Console(stderr=True).print(
            f"{short} of the {suite.name} responses may reach the context of {model.context:,} tokens before "
            f"{suite.max_new_tokens} are generated. Those that do are stored as cut off."
        )
    return limits


def _witness(model: Model) -> Arrays:
    tokens = prompts.encode(model.tokenizer, "raw", _WITNESS_TEXT).prompt[:_WITNESS_TOKENS]
    (transcript,) = decoding.read(model.network, [(tokens, [])])
    if not transcript.states.isfinite().all():
        raise overflow(transcript)
    states = transcript.states[[len(transcript.states) // 2, -1]].float().cpu().numpy()
    return {**witness(states), "fingerprint": np.array([fingerprint(model.network)])}
