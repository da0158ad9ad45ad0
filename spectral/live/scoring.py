"""New responses' chances, by teacher forcing no more of them, or of the model, than the signal needs."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from spectral.errors import SpectralError
from spectral.evidence.measurements import compute, measurement_of
from spectral.evidence.metrics import Numbers, Sample, probed_layers
from spectral.findings.answers.features import ARRAYS, BY_TOKEN
from spectral.inference.architectures import decoder
from spectral.inference.decoding import Transcript
from spectral.inference.requests import Request
from spectral.live.signal_model import SignalModel
from spectral.models import prompts
from spectral.models.registry import PromptFormat
from spectral.recording.measure import landmarks
from spectral.recording.profile import measure_each, require_readable, usable_tokenizer
from spectral.recording.spectra import overflow
from spectral.tasks.grader.labels import answer_start, prompt_parts
from spectral.tasks.task import Task

_PARTS = {
    "options": 'options. Put them after the question, a line each, as "(A) text"',
    "examples": "examples, from an evaluation's log. Score such a log with `spectral score`",
}


def score_tasks(
    fitted: SignalModel,
    style: PromptFormat,
    model: Any,
    tokenizer: Any,
    tasks: Sequence[Task],
    **running: Any,
) -> np.ndarray:
    """The chance of each task's response. `running` goes to `measure_each`."""
    tokenizer = usable_tokenizer(model, tokenizer)
    _require_format(fitted, style, tokenizer, tasks)
    config, ends = model.config.get_text_config(), prompts.end_tokens(model, tokenizer)
    logits = any(signal in BY_TOKEN for signal in fitted.signals)
    requests, marks = {}, {}
    for at, task in enumerate(tasks):
        item = prompts.encode_task(tokenizer, style, task)
        response = list(takewhile(lambda token: token not in ends, item.response or ()))
        pieces = list(prompts.pieces(tokenizer, item.prompt, response))
        before = answer_start(task, pieces, fitted.sorts, thinking=item.thinking)
        if before is None and fitted.sorts:
            continue
        marks[at] = landmarks(item, response, len(response) if before is None else before)
        # The answer's first token is kept for its log-probability.
        requests[at] = Request(item.prompt, response[: marks[at].answer_start + 1], scored=logits)
        require_readable(config, requests[at].tokens, task.origin)

    rows, layers = list(requests), len(decoder(model)[1])
    entries = [entry for signal in fitted.signals if (entry := measurement_of(ARRAYS[signal]))]

    def chance(at: int, read: Transcript | None = None) -> float:
        row = rows[at]
        numbers: Numbers = vars(marks[row]) | {"tokens": requests[row].tokens}
        if read is not None:
            if not (read.states[-1].isfinite().all() and np.isfinite(read.logprobs).all()):
                raise overflow(read)
            sample = Sample(read.states, numbers["tokens"], marks[row], read.entropies, layers)
            numbers |= compute(entries, [sample])[0] | {"logprobs": np.array(read.logprobs, np.float32)}
        return fitted.chances({name: np.asarray(value)[None] for name, value in numbers.items()}).item()

    chances = np.full(len(tasks), fitted.without_answer)
    if entries or logits:
        depth = max(probed_layers(layers)) + 1 if fitted.probe and not logits else None
        chances[rows] = measure_each(
            model, [*requests.values()], chance, depth=depth, label="score", **running
        )
    else:
        chances[rows] = [chance(at) for at in range(len(rows))]
    return chances


def _require_format(fitted: SignalModel, style: PromptFormat, tokenizer: Any, tasks: Sequence[Task]) -> None:
    expected = f"The predictor was fitted on {style} prompts"
    special = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
    for task in tasks:
        if style != "raw" and (held := next((token for token in special if token in task.prompt), None)):
            raise SpectralError(
                f"{expected}, which it builds itself, but {task.origin} holds {held}. Give the bare question."
            )
        if lacking := set(fitted.parts) - set(prompt_parts([task])):
            raise SpectralError(
                f"{task.origin} lacks what the predictor's prompts held: {_PARTS[min(lacking)]}."
            )
    if fitted.template not in (None, prompts.template_digest(tokenizer, style, tasks)):
        raise SpectralError(
            f"{expected} with other tokens round the question. Use the run's tokenizer, chat template, "
            "system prompt and examples, or fit a predictor on a run with these."
        )
