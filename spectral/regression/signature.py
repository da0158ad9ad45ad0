"""What the fixture measures on a model: every layer's α, and the output, on each of some fixed texts."""

import json
import math
from collections.abc import Sequence
from importlib.resources import files
from statistics import fmean
from typing import Any

from spectral.digest import digest
from spectral.engine.fit import ESTIMATOR, FEWEST
from spectral.errors import SpectralError
from spectral.inference.architectures import precision_name
from spectral.inference.decoding import Transcript
from spectral.recording.profile import as_requests, checked_texts, measure_each, token_ids
from spectral.recording.spectra import overflow, whole_spectrum
from spectral.regression.baseline import Signature


def default_texts() -> list[str]:
    """Nineteen solved tasks. Users' baselines hold their digest, so they never change."""
    return json.loads((files("spectral.fixtures") / "tasks" / "regression.json").read_bytes())


def take_signature(
    model: Any, tokenizer: Any, prompts: Sequence[str] | None = None, batch_size: int = 1
) -> Signature:
    """The model's signature on `prompts`, which it runs as for `spectral.profile`."""
    texts = default_texts() if prompts is None else checked_texts(prompts, "prompts")
    sequences = token_ids(model, tokenizer, texts, "prompts")
    for at, ids in enumerate(sequences):
        if len(ids) <= FEWEST:
            raise SpectralError(f"prompts[{at}] has {len(ids)} tokens, and α needs at least {FEWEST + 1}.")
    measured = measure_each(model, as_requests(sequences, scored=True), _measure, batch_size=batch_size)
    alpha, logprob, precisions = zip(*measured, strict=True)
    return Signature(
        precision=precisions[0],
        estimator=digest(ESTIMATOR),
        prompts=digest(texts),
        tokens=digest(sequences),
        logprob=list(logprob),
        alpha=list(alpha),
    )


def _measure(_: int, transcript: Transcript) -> tuple[list[float], float, str]:
    alpha = whole_spectrum(transcript)["alpha"].tolist()
    if not all(map(math.isfinite, transcript.logprobs)):
        raise overflow(transcript)
    return alpha, fmean(transcript.logprobs), precision_name(transcript.states.dtype)
