"""The generations of a dynamics run, one at a time and without their padding."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from spectral.evidence.format import Run

UNIT = "generations"


@dataclass(frozen=True)
class Generation:
    id: str
    category: str
    track: np.ndarray
    """(layers, positions), the prompt included."""
    tokens: np.ndarray
    """(positions,)"""
    prompt_length: int
    pieces: list[str]
    window: int

    def first(self, inside: bool) -> int:
        """The first response token that counts. If `inside`, no window of its ∇α may touch the prompt."""
        return self.window if inside else 0


@cache
def generations(run: Run, track: str = "track") -> list[Generation]:
    return [
        Generation(
            str(run["id"][at]),
            str(run["category"][at]),
            run[track][at, :, : prompt + response],
            run["tokens"][at, : prompt + response],
            int(prompt),
            run["pieces"][at, :response].tolist(),
            run.protocol.window,
        )
        for at, (prompt, response) in enumerate(
            zip(run["prompt_length"], run["response_length"], strict=True)
        )
    ]


@cache
def before_loops(run: Run) -> Run:
    """The run with each response cut where it starts to repeat."""
    names = ("id", "category", "prompt_length", "pieces", "tokens", "track")
    return Run(
        run.manifest, {name: run[name] for name in names} | {"response_length": run["unlooped_length"]}
    )
