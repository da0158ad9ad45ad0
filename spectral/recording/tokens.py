"""The token ids that a run holds, and whether they are those that today's code gives the model."""

from collections.abc import Sequence

from spectral.digest import digest
from spectral.evidence.format import Run
from spectral.models.prompts import Encoded


def stored_transcripts(run: Run) -> list[tuple[list[int], list[int]]]:
    """Each task's prompt and response. A shipped run on other people's tasks has -1 for their prompts."""
    lengths = zip(run["tokens"], run["prompt_length"], run["response_length"], strict=True)
    return [(ids[:split].tolist(), ids[split : split + more].tolist()) for ids, split, more in lengths]


def tokens_digest(encoded: Sequence[Encoded]) -> str:
    """Of all that the model is given."""
    return digest([(item.prompt, item.response) for item in encoded])


def was_given(run: Run, encoded: Sequence[Encoded]) -> bool:
    """Whether the run's model was given exactly these tasks."""
    if run.protocol.tokens is not None:
        return run.protocol.tokens == tokens_digest(encoded)
    pairs = zip(stored_transcripts(run), encoded, strict=True)
    return all(
        prompt == item.prompt and item.response in (None, response) for (prompt, response), item in pairs
    )
