"""Records the `adaptive` suite: does a predictor help to choose among samples, or to choose what to retry?"""

import sys
from dataclasses import replace
from pathlib import Path

from spectral.models.opening import open_model
from spectral.models.settings import Settings
from spectral.models.source import locate
from spectral.recording.refresh import record_suite
from spectral.tasks.task import Sampling, Suite

FITTED_ON, PROBLEMS, SAMPLES, TEMPERATURE, NEW_TOKENS = 400, 600, 4, 0.7, 400


def attempts(tasks):
    """Each problem's greedy attempt, and then its samples."""
    for at, task in enumerate(tasks):
        yield task
        for sample in range(SAMPLES):
            yield replace(
                task, id=f"{task.id}-{sample}", sampling=Sampling(TEMPERATURE, SAMPLES * at + sample)
            )


if __name__ == "__main__":
    name, file, out = sys.argv[1:]
    settings = Settings(tasks=(Path(file),), max_new_tokens=NEW_TOKENS, batch_size=96)
    unseen = settings.own_suite.tasks[FITTED_ON:][:PROBLEMS]
    record_suite(
        open_model(locate(name), settings), Suite("problems", (*attempts(unseen),), NEW_TOKENS), Path(out)
    )
