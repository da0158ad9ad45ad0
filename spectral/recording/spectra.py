"""The spectra of a transcript's spans, as they are stored."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from spectral.engine.fit import fit_spectrum
from spectral.engine.spans import Span, fit_spans
from spectral.errors import SpectralError
from spectral.evidence.spans import paper_spans
from spectral.models.capture import precision_name
from spectral.models.decoding import Transcript
from spectral.recording.recorder import Numbers


def span_spectra(transcript: Transcript, named: Mapping[str, Span]) -> Numbers:
    """The fit of each named span, at every layer."""
    try:
        fits = fit_spans(transcript.states, list(named.values()))
    except SpectralError:
        raise overflow(transcript) from None
    numbers: Numbers = {}
    for name, fit in zip(named, fits, strict=True):
        numbers |= {f"alpha.{name}": _stored(fit.alpha), f"r2.{name}": _stored(fit.r2)}
        numbers[f"rank.{name}"] = fit.rank.cpu().numpy().astype(np.int32)
        if name in paper_spans(0, 0):
            numbers[f"singular_values.{name}"] = _stored(fit.singular_values)
    return numbers


def as_printed(transcript: Transcript, *, wanted: bool) -> Numbers:
    """α by the paper's letter (App. B.2): a float32 SVD, and all min(T, d) values in the fit."""
    numbers = {}
    for name, (start, stop) in paper_spans(len(transcript.prompt), transcript.states.shape[1]).items():
        states = transcript.states[:, start:stop]
        alpha = torch.full((len(states),), torch.nan)
        if wanted and states.shape[1]:
            states = (states.cpu() if states.is_mps else states).float()
            values = torch.linalg.svdvals((states - states.mean(1, keepdim=True)).mT)
            alpha = fit_spectrum(values.double(), cut=0.0).alpha
        numbers[f"as_printed.{name}"] = _stored(alpha)
    return numbers


def overflow(transcript: Transcript) -> SpectralError:
    finite = [bool(layer.isfinite().all()) for layer in transcript.states]
    place = f"Layer {finite.index(False)}" if False in finite else "The output layer"
    precision = precision_name(transcript.states.dtype)
    remedy = (
        "Set the precision to float32 or bfloat16" if precision == "float16" else "Check the model's weights"
    )
    return SpectralError(f"{place} gave NaN or infinite values in {precision}. {remedy}.")


def _stored(values: Tensor) -> np.ndarray:
    return values.cpu().numpy().astype(np.float32)
