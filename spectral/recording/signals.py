"""What is stored of a transcript in order to predict whether its answer is right."""

import numpy as np

from spectral.evidence.checkpoints import CHECKPOINTS, checkpoint_features
from spectral.evidence.spans import Landmarks
from spectral.models.decoding import Transcript
from spectral.recording.recorder import Numbers
from spectral.recording.tracks import window_track


def signals(suite: str, transcript: Transcript, marks: Landmarks) -> Numbers:
    """The predictor's features."""
    early = window_track(transcript.states[:, : marks.prompt_length + max(CHECKPOINTS)])
    return {"checkpoints": checkpoint_features(early, marks.prompt_length).astype(np.float32)}
