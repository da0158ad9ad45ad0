"""Records the `adaptive` suite: does a predictor help to choose among samples, or to choose what to retry?

    python examples/adaptive_compute.py granite350m gsm8k_test.jsonl runs/samples fixtures/evidence

The samples are kept in the first folder, and the command resumes. The second gets the numbers that
`claims/test_adaptive.py` judges.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import spectral
from spectral.analysis.estimate import finite_mean
from spectral.evidence.transcripts import stored_responses
from spectral.findings.answers.problems import before_answer
from spectral.models.opening import open_model
from spectral.models.settings import Settings
from spectral.models.source import locate
from spectral.recording.refresh import record_suite
from spectral.recording.shipping import ship_results
from spectral.tasks.suites import ADAPTIVE
from spectral.tasks.task import Sampling, Suite

FITTED_ON, PROBLEMS, SAMPLES, TEMPERATURE, NEW_TOKENS = 400, 600, 4, 0.7, 400


def attempts(tasks):
    """Each problem's greedy attempt, and then its samples."""
    for at, task in enumerate(tasks):
        yield task
        for sample in range(SAMPLES):
            sampling = Sampling(TEMPERATURE, seed=SAMPLES * at + sample)
            yield replace(task, id=f"{task.id}-{sample}", sampling=sampling)


def ballots(task, responses):
    """For each response, the first that gives the same answer; -1 if it gives none."""
    answers = [spectral.grade(response, task.answers, task.prompt).text for response in responses]
    for at, (response, answer) in enumerate(zip(responses, answers, strict=True)):
        same = (
            one for one in range(at) if answers[one] and spectral.grade(response, answers[one], task.prompt)
        )
        yield next(same, at) if answer else -1


def main(name, file, samples, evidence):
    settings = Settings(tasks=(Path(file),), limit=FITTED_ON, max_new_tokens=NEW_TOKENS)
    training = record_suite(open_model(locate(name), settings), settings.suite("problems"))
    alpha, best = (spectral.Predictor.fit(training, signal).signal for signal in ("alpha", "best"))

    unseen = settings.own_suite.tasks[FITTED_ON:][:PROBLEMS]
    model = open_model(locate(name), replace(settings, limit=None))
    run = record_suite(model, Suite("problems", (*attempts(unseen),), NEW_TOKENS), Path(samples))

    answered, refitted = before_answer(run), np.full(len(run["correct"]), np.nan)
    refitted[answered.rows] = answered.scores(answered.alpha)
    responses = np.reshape(["".join(pieces) for pieces in stored_responses(run)], (len(unseen), -1))
    arrays = {
        "right": run["correct"] == 1,
        "answer": [[*ballots(task, own)] for task, own in zip(unseen, responses.tolist(), strict=True)],
        "length": run["response_length"],
        "mean_logprob": finite_mean(run["logprobs"], 1),
        "mean_alpha": run["alpha.whole_before_answer"].mean(1),
        # What `Predictor.score` gives, from the states that were measured as the samples were drawn.
        "chance.alpha": alpha.chances(run),
        "chance.best": best.chances(run),
        "refitted_logit": refitted,
    }
    arrays = {array: np.reshape(values, responses.shape) for array, values in arrays.items()}
    details = {"best": best.signals[0], "base_rate": best.accuracy}
    print(ship_results(run, ADAPTIVE, arrays, Path(evidence), details))


if __name__ == "__main__":
    main(*sys.argv[1:])
