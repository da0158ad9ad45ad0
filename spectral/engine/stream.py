"""Window α of batched sequences that arrive a few tokens at a time, with padding anywhere."""

from collections.abc import Callable

import torch
from torch import Tensor

from spectral.engine.arrays import as_matrices, is_tensor, working
from spectral.engine.fit import fit_spectrum
from spectral.engine.spectrum import not_finite
from spectral.engine.windows import checked_window, solve_windows, step_grams, track
from spectral.errors import SpectralError

BUFFER = 48
"""Positions whose states are held before their windows are worked out."""
_UNSOLVED_BYTES = 2**28


class WindowStream:
    """Holds at most `BUFFER` + `window` states of each sequence and layer.

    On a GPU the eigenvalue solver waits for the host, so only the windows' small Grams are formed as tokens
    arrive, and they are solved on reading.
    """

    def __init__(self, layers: int, window: int) -> None:
        self._layers, self._window = layers, checked_window(window)
        self._waiting: list[tuple[Tensor, Tensor | None]] = []
        self._waiting_positions = 0
        self._tails: list[Tensor | None] = [None] * layers
        self._tail_valid: Tensor | None = None
        self._unsolved: list[Callable[[], Tensor]] = []
        self._unsolved_bytes = 0
        self._long_step: list[Callable[[], Tensor]] = []
        self._alpha: list[Tensor] = []
        self._valid: list[Tensor] = []

    def push(self, states: Tensor, valid: Tensor | None = None) -> None:
        """Adds (batch, layers, tokens, hidden) states. `valid` is (batch, tokens), and false on padding."""
        self._waiting.append((states, valid))
        self._waiting_positions += states.shape[2]
        if self._waiting_positions >= BUFFER:
            self._flush()

    @torch.inference_mode()
    def push_layer(self, layer: int, states: Tensor, valid: Tensor | None = None) -> None:
        """Adds a long step's (batch, tokens, hidden) states for each layer in turn, holding none of them."""
        self._flush()
        solve = self._advance(slice(layer, layer + 1), [states[:, None]], _mask(states[:, None], valid))
        self._long_step.append(solve)
        if layer == self._layers - 1:
            parts, self._long_step = self._long_step, []
            self._unsolved.append(lambda: torch.cat([part() for part in parts], 1))

    def read(self) -> tuple[Tensor, Tensor]:
        """α so far, (batch, layers, positions), and which (batch, positions) are tokens."""
        self._flush()
        self._solve()
        if not self._alpha:
            return torch.empty(0, self._layers, 0, dtype=torch.float64), torch.empty(0, 0, dtype=torch.bool)
        self._alpha, self._valid = [torch.cat(self._alpha, -1)], [torch.cat(self._valid, -1)]
        return self._alpha[0].clone(), self._valid[0].clone()

    @torch.inference_mode()
    def _flush(self) -> None:
        if not self._waiting:
            return
        steps, self._waiting, self._waiting_positions = self._waiting, [], 0
        valid = torch.cat([_mask(states, valid) for states, valid in steps], 1)
        self._unsolved.append(self._advance(slice(0, self._layers), [states for states, _ in steps], valid))
        if self._unsolved_bytes > _UNSOLVED_BYTES:
            self._solve()

    def _solve(self) -> None:
        while self._unsolved:
            self._alpha.append(self._unsolved[0]())
            del self._unsolved[0]
        self._unsolved_bytes = 0

    def _advance(self, layers: slice, steps: list[Tensor], valid: Tensor) -> Callable[[], Tensor]:
        """Takes in these layers' new states, and returns what will give their α."""
        kept = self._window - 1
        batch, depth, _, hidden = steps[0].shape
        if self._tail_valid is None:
            self._tail_valid = valid.new_zeros(batch, kept)
        tails = [steps[0].new_zeros(batch, kept, hidden) if t is None else t for t in self._tails[layers]]
        states = torch.cat([torch.stack(tails, 1), *steps], 2)
        known = torch.cat([self._tail_valid, valid], 1)
        # Padding moves to the front, so that each window holds consecutive tokens.
        order = known.byte().argsort(stable=True)
        moved = known.gather(1, order)
        if not (states.is_cpu and torch.equal(moved, known)):
            states = states.gather(2, order[:, None, :, None].expand_as(states))
        self._tails[layers] = states[:, :, -kept:].clone().unbind(1)
        if layers.stop == self._layers:
            self._tail_valid = moved[:, -kept:]
            self._valid.append(valid)
        # A window that starts on a token and ends on a new position, which is the one that it belongs to.
        wanted = (moved[:, :-kept] & (order[:, kept:] >= kept))[:, None].expand(-1, depth, -1)
        windows = self._windows(states, wanted)

        def solve() -> Tensor:
            alpha = windows()
            places = order[:, None, kept:].expand_as(alpha).to(alpha.device)
            return alpha.new_full((batch, depth, known.shape[1]), torch.nan).scatter(2, places, alpha)[
                ..., kept:
            ]

        return solve

    def _windows(self, states: Tensor, wanted: Tensor) -> Callable[[], Tensor]:
        matrices, restore = as_matrices(states)
        shape, hidden = wanted.shape, states.shape[-1]
        flat = working(wanted).reshape(len(matrices), -1)
        if is_tensor(matrices):
            grams = step_grams(matrices, self._window)
            self._unsolved_bytes += grams.nbytes
            return lambda: _solved(grams, hidden, flat).reshape(shape)
        try:
            alpha = restore(track(matrices, self._window, flat))
        except SpectralError:
            return _refuse  # On reading: a monitor must not stop the generation that it watches.
        return lambda: alpha


def _mask(states: Tensor, valid: Tensor | None) -> Tensor:
    if valid is None:
        return torch.ones(states.shape[0], states.shape[2], dtype=torch.bool, device=states.device)
    return valid.to(states.device)


@torch.inference_mode()
def _solved(grams: Tensor, hidden: int, wanted: Tensor) -> Tensor:
    values, _ = solve_windows(grams, hidden, wanted)
    if not grams.isfinite().all():
        raise not_finite()
    return fit_spectrum(values).alpha


def _refuse() -> Tensor:
    raise not_finite()
