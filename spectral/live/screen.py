"""A streaming response in the terminal. Standard output gets the text alone, so that it can be piped."""

import math

import numpy as np
from rich.console import Console
from rich.text import Text

from spectral.live.watching import Watched
from spectral.text import printable

_SHADES = ("blue", "cyan", "default", "yellow", "red")


class LiveText:
    """Shows a response a token at a time, with notes on standard error."""

    def __init__(self) -> None:
        self._out = Console(soft_wrap=True)
        self._notes = Console(stderr=True, soft_wrap=True, highlight=False)

    def show(self, piece: str, recent: np.ndarray, spike: bool) -> None:
        """Colours a token by where its α ranks among the latest, since each model has its own level."""
        known = recent[np.isfinite(recent)]
        rank = (known < recent[-1]).mean() if math.isfinite(recent[-1]) and len(known) > 1 else 0.5
        style = _SHADES[int(rank * len(_SHADES))] + (" bold underline" if spike else "")
        if self._out.is_terminal:
            self._out.print(Text(printable(piece), style), end="")
        else:
            print(printable(piece), end="", flush=True)

    def finish(self, watched: Watched) -> None:
        """Ends the text, and sums the response up."""
        print(flush=True)
        response = watched.track[:, watched.prompt_length :]
        known = response[np.isfinite(response)]
        level = f"mean α {known.mean():.3f}" if len(known) else "no full window"
        note = Text(
            f"{len(watched.pieces)} tokens, {level}, {watched.marks[watched.prompt_length :].sum()} spikes"
        )
        if self._out.is_terminal:
            note.append(" (underlined); α from low to high: ")
            note.append(Text.assemble(*(("█", shade) for shade in _SHADES)))
        self._notes.print(note)
        if watched.declined:
            self._notes.print(Text(f"No chance is given: {watched.declined}."))
        elif watched.chance is not None:
            self._notes.print(f"Chance that the answer is right: {watched.chance:.0%}")
