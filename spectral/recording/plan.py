"""The plan that records one suite on one model, a batch at a time."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from spectral.digest import digest
from spectral.engine.fit import ESTIMATOR
from spectral.engine.windows import WINDOW
from spectral.errors import SpectralError
from spectral.evidence.format import Arrays, Job, Manifest, Run, join, refresh_command
from spectral.evidence.measurements import Measurement, versions
from spectral.evidence.metrics import Numbers
from spectral.evidence.protocol import ModelProtocol
from spectral.evidence.store import Plan, Report
from spectral.evidence.transcripts import has_prompts, stored_transcripts
from spectral.evidence.witness import witness
from spectral.inference import decoding
from spectral.models import prompts
from spectral.models.loading import Model, fingerprint
from spectral.models.opening import identity_of
from spectral.models.registry import PromptFormat
from spectral.models.settings import Precision
from spectral.progress import console
from spectral.recording.measure import RowBuilder, suite_defaults
from spectral.recording.recorder import Measure, Recorder
from spectral.recording.spectra import overflow
from spectral.tasks.grader.labels import GRADER, prompt_parts, sorts_among
from spectral.tasks.suites import FIXED_TEXTS
from spectral.tasks.task import PROMPTS, Suite, Task

WITNESS = "witness"
"""The job that every model's run begins with."""
_WITNESS_TEXT = (
    "The lighthouse keeper counted 27 ships on Monday, 14 more on Tuesday, and none at all on Sunday."
)
_WITNESS_TOKENS = 12


def model_plan(model: Model, suite: Suite, *, for_claims: bool = False) -> Plan:
    """Generates or teacher-forces each task's response, and stores the suite's default measurements."""
    # Every model reads the fixed texts in one format, or a pair's difference would be its templates'.
    style = "plain" if suite.name in FIXED_TEXTS else model.format
    encoded = encode_suite(model, suite, style)
    entries = suite_defaults(suite, bool(model.settings.tasks), for_claims=for_claims)
    builder = RowBuilder(suite, encoded, model.tokenizer, entries)
    recorder = Recorder(model, suite.tasks, encoded, _limits(model, suite, encoded), builder.numbers)
    subject = str(identity_of(model.source, model.settings))
    protocol = protocol_of(model, suite, style, encoded)
    return recorded_by(recorder, subject, suite.name, protocol, entries, how_asked(model, suite, style))


def how_asked(model: Model, suite: Suite, style: PromptFormat) -> dict[str, Any]:
    """The details by which a predictor treats new responses as the run's were treated."""
    template = prompts.template_digest(model.tokenizer, style, suite.tasks)
    return {
        "asked": {"sorts": sorts_among(suite.tasks), "parts": prompt_parts(suite.tasks), "template": template}
    }


def given_transcripts(run: Run) -> list[prompts.Encoded]:
    """A run's transcripts, to be fed to a model again."""
    if not has_prompts(run):
        command = refresh_command(run.manifest, run.path)
        raise SpectralError(f"{run.path} was shipped without its prompts. To restore them: {command} --all")
    return [prompts.Encoded(prompt, 0, False, response) for prompt, response in stored_transcripts(run)]


def teacher_forcing(
    model: Model,
    run: Run,
    transcripts: Sequence[prompts.Encoded],
    measure: Measure,
    *,
    logits: bool = False,
) -> Recorder:
    """A recorder that feeds a run's transcripts through the model, and generates nothing."""
    tasks = [Task(name, "") for name in run["id"].tolist()]
    return Recorder(model, tasks, transcripts, [0] * len(tasks), measure, logits)


def recorded_by(
    recorder: Recorder,
    subject: str,
    suite: str,
    protocol: ModelProtocol,
    entries: Sequence[Measurement],
    more_details: dict[str, Any] | None = None,
) -> Plan:
    """A witness, and then the recorder's jobs."""
    model, batches = recorder.model, recorder.jobs()
    jobs = [Job(name=WITNESS, cost=_WITNESS_TOKENS)]
    jobs += [
        Job(name=f"batch-{at:04}", spec=rows, cost=sum(recorder.lengths[row] for row in rows))
        for at, rows in enumerate(batches)
    ]
    details = model.facts | {
        "on_hub": not model.source.is_folder,
        "given_responses": any(item.response is not None for item in recorder.encoded),
    }
    manifest = Manifest(
        kind="model",
        subject=subject,
        suite=suite,
        protocol=protocol,
        measurements=versions(entries),
        details=details | (more_details or {}),
        jobs=tuple(jobs),
    )

    def work(job: Job, report: Report) -> Arrays:
        return _witness(model) if job.stem == WITNESS else stacked(recorder.record(job.spec, report))

    return Plan(manifest, work)


def stacked(rows: Sequence[Numbers]) -> dict[str, np.ndarray]:
    """Tasks' numbers as arrays, with a row for each task."""
    return {name: join([np.asarray(row[name])[None] for row in rows]) for name in rows[0]}


def encode_suite(model: Model, suite: Suite, style: PromptFormat) -> list[prompts.Encoded]:
    """Each task as the model is given it."""
    return [prompts.encode_task(model.tokenizer, style, task) for task in suite.tasks]


def protocol_of(
    model: Model, suite: Suite, style: PromptFormat, encoded: Sequence[prompts.Encoded]
) -> ModelProtocol:
    """Today's protocol for this suite on this model."""
    generates = suite.generates and any(item.response is None for item in encoded)
    return ModelProtocol(
        model=model.source.label,
        weights=model.source.weights,
        precision=cast(Precision, model.precision),
        format=style,
        tasks=suite.digest,
        max_new_tokens=suite.max_new_tokens,
        end_token=model.added_end_token if generates and style == "chat" else None,
        prompts=PROMPTS[style],
        tokens=tokens_digest(encoded),
        grader=GRADER,
        estimator=ESTIMATOR,
        window=WINDOW,
    )


def tokens_digest(encoded: Sequence[prompts.Encoded]) -> str:
    """Of all that the model is given."""
    return digest([(item.prompt, item.response) for item in encoded])


def was_given(run: Run, encoded: Sequence[prompts.Encoded]) -> bool:
    """Whether the run's model was given exactly these tasks."""
    if run.protocol.tokens is not None:
        return run.protocol.tokens == tokens_digest(encoded)
    pairs = zip(stored_transcripts(run), encoded, strict=True)
    return all(
        prompt == item.prompt and item.response in (None, response) for (prompt, response), item in pairs
    )


def _limits(model: Model, suite: Suite, encoded: Sequence[prompts.Encoded]) -> list[int]:
    """The most tokens to generate for each task. No text is ever cut to fit."""
    limits = []
    for task, item in zip(suite.tasks, encoded, strict=True):
        room = model.context - item.length
        generates = item.response is None and suite.generates
        if room < (1 if generates else 0):
            raise SpectralError(
                f"{task.origin or 'Task ' + task.id}: its {item.length:,} tokens do not fit the context of "
                f"{model.source.label}, which is {model.context:,}. Shorten it or leave it out."
            )
        limits.append(min(room, suite.max_new_tokens) if generates else 0)
    if short := sum(0 < limit < suite.max_new_tokens for limit in limits):
        console().print(
            f"{short} of the {suite.name} responses may reach the context of {model.context:,} tokens before "
            f"{suite.max_new_tokens} are generated. Those that do are stored as cut off."
        )
    return limits


def _witness(model: Model) -> Arrays:
    tokens = prompts.encode(model.tokenizer, "raw", _WITNESS_TEXT).prompt[:_WITNESS_TOKENS]
    (transcript,) = decoding.teacher_force(model.network, [(tokens, [])])
    if not transcript.states.isfinite().all():
        raise overflow(transcript)
    states = transcript.states[[len(transcript.states) // 2, -1]].float().cpu().numpy()
    return {**witness(states), "fingerprint": np.array([fingerprint(model.network)])}
