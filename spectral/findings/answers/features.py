"""Each signal's features, from a run's arrays or from the same arrays of new responses."""

import numpy as np

from spectral.evidence.format import Arrays, Run
from spectral.evidence.transcripts import token_counts
from spectral.findings.answers.baselines import log_lengths, token_summary

BEFORE_ANSWER = "whole_before_answer"
"""The span that every signal sees: the prompt, and the response up to its answer."""
NAMES = {
    "alpha": "α",
    "effective_rank": "effective rank",
    "length": "length",
    "repetition": "repetition",
    "logprob": "log-probability",
    "token_entropy": "token entropy",
    "probe": "linear probe",
    "hidden_score": "hidden score",
    "chain_of_embedding": "Chain-of-Embedding",
}
"""Each signal's key, and what a reader is shown."""
SIMPLE = ("length", "repetition", "logprob")
"""The signals that make up the baseline, with the task type."""
ARRAYS = {
    "alpha": f"alpha.{BEFORE_ANSWER}",
    "effective_rank": f"effective_rank.{BEFORE_ANSWER}",
    "length": "answer_start",
    "repetition": "answer_start",
    "logprob": "logprobs",
    "token_entropy": "entropies",
    "probe": "probe_states",
    "hidden_score": f"hidden_score.{BEFORE_ANSWER}",
    "chain_of_embedding": "chain_of_embedding",
}
"""The array that each needs. Every run has `answer_start`."""
BY_TOKEN = ("logprob", "token_entropy")
"""Those that need logits."""


def features(signal: str, arrays: Run | Arrays) -> np.ndarray:
    """(tasks, columns)."""
    values, before = arrays[ARRAYS[signal]], arrays["answer_start"]
    if signal == "length":
        prompt = arrays["prompt_length"]
        return np.column_stack([log_lengths(prompt, before, prompt + before), before == 0])
    if signal == "repetition":
        # The prompt's pairs are left out, so that a run shipped without them gives the same.
        whole, response = (token_counts(arrays, span) for span in (BEFORE_ANSWER, "response_before_answer"))
        return np.column_stack([whole.variety()[0], *response.variety()])
    if signal in BY_TOKEN:
        # The last prediction is of the answer's first token, so an answer given at once has one.
        return token_summary(values, before + 1)
    return values.reshape(len(values), -1) if signal == "probe" else values.astype(float)
