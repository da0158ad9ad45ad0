"""Window α of batched sequences that arrive a few tokens at a time, with padding anywhere."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from spectral.engine.arrays import as_matrices, is_tensor, working
from spectral.engine.fit import fit_spectrum
from spectral.engine.spectrum import not_finite
from spectral.engine.windows import checked_window, solve_windows, step_grams, track
from spectral.errors import SpectralError

BUFFER = 48
"""Positions whose states are held before their windows are worked out."""
_MOST_POSITIONS, _SPARE_BYTES = 192, 2**24
"""Small states are held for longer, since threads gain little on a small batch of windows."""
_UNSOLVED_BYTES = 2**28
Solver = Callable[[], Tensor]


class WindowStream:
    """Holds the states of a bounded number of positions, after the last `window` - 1 tokens before them.

    On a GPU the eigenvalue solver waits for the host, so only the windows' small Grams are formed as tokens
    arrive, and they are solved on reading.
    """

    def __init__(self, layers: int, window: int) -> None:
        self._layers, self._kept = layers, checked_window(window) - 1
        self._states = torch.empty(0)
        """(positions, layers, batch, hidden), so that one step's states lie together."""
        self._slots: Sequence[Tensor] = ()
        self._kept_valid = self._every_row = torch.empty(0)
        self._waiting: list[Tensor] = []
        self._waiting_positions = 0
        self._unsolved: list[Solver] = []
        self._unsolved_bytes = 0
        self._long_step: list[Solver] = []
        self._alpha: list[Tensor] = []
        self._valid: list[Tensor] = []

    def push(self, layers: Sequence[Tensor], valid: Tensor | None = None) -> None:
        """Adds each layer's (batch, tokens, hidden) states, for up to `BUFFER` tokens.

        `valid` is (batch, tokens), and false on padding.
        """
        count = layers[0].shape[1]
        if not self._slots:
            self._allocate(layers[0])
        if self._kept + self._waiting_positions + count > len(self._slots):
            self._flush()
        at = self._kept + self._waiting_positions
        if torch.is_grad_enabled():
            layers = [states.detach() for states in layers]
        if count == 1:
            torch.cat(list(layers), out=self._slots[at])
        else:
            self._states[at : at + count] = torch.stack(list(layers)).movedim(2, 0)
        self._waiting.append(self._mask(valid, count))
        self._waiting_positions += count

    def push_layer(self, layer: int, states: Tensor, valid: Tensor | None = None) -> None:
        """Adds a longer step's states, for each layer in turn, holding none of them."""
        if not self._slots:
            self._allocate(states)
        self._flush()
        own = slice(layer, layer + 1)
        joined = torch.cat([self._states[: self._kept, own], states.detach().movedim(1, 0)[:, None]])
        self._long_step.append(self._advance(own, joined, self._mask(valid, states.shape[1])))
        if layer == self._layers - 1:
            parts, self._long_step = self._long_step, []
            self._defer(lambda: torch.cat([part() for part in parts], 1))

    def read(self) -> tuple[Tensor, Tensor]:
        """α so far, (batch, layers, positions), and which (batch, positions) are tokens."""
        self._flush()
        self._solve()
        if not self._alpha:
            return torch.empty(0, self._layers, 0, dtype=torch.float64), torch.empty(0, 0, dtype=torch.bool)
        self._alpha, self._valid = [torch.cat(self._alpha, -1)], [torch.cat(self._valid, -1)]
        return self._alpha[0].clone(), self._valid[0].clone()

    @torch.inference_mode(False)  # Or a stream begun in that mode could not be read outside it.
    def _allocate(self, like: Tensor) -> None:
        batch, _, hidden = like.shape
        room = max(BUFFER, min(_MOST_POSITIONS, _SPARE_BYTES // (self._layers * like[:, 0].nbytes)))
        self._states = like.new_empty(self._kept + room, self._layers, batch, hidden)
        self._slots = [position.view(-1, 1, hidden) for position in self._states]
        self._kept_valid = like.new_zeros(batch, self._kept, dtype=torch.bool)
        self._every_row = like.new_ones(batch, 1, dtype=torch.bool)

    def _mask(self, valid: Tensor | None, count: int) -> Tensor:
        return self._every_row.expand(-1, count) if valid is None else valid.to(self._states.device)

    def _flush(self) -> None:
        if self._waiting:
            states, valid = self._states[: self._kept + self._waiting_positions], torch.cat(self._waiting, 1)
            self._waiting, self._waiting_positions = [], 0
            self._defer(self._advance(slice(0, self._layers), states, valid))

    def _defer(self, solver: Solver) -> None:
        self._unsolved.append(solver)
        if self._unsolved_bytes > _UNSOLVED_BYTES:
            self._solve()

    def _solve(self) -> None:
        while self._unsolved:
            self._alpha.append(self._unsolved[0]())
            del self._unsolved[0]
        self._unsolved_bytes = 0

    def _advance(self, layers: slice, states: Tensor, valid: Tensor) -> Solver:
        """Takes in these layers' kept and new states, and returns what will give the new positions' α."""
        kept = self._kept
        known = torch.cat([self._kept_valid, valid], 1)
        # Tokens close up, so that each window holds consecutive ones. Padding moves to the front.
        order = known.byte().argsort(stable=True)
        moved = known.gather(1, order)
        if not (states.is_cpu and torch.equal(moved, known)):
            states = states.gather(0, order.T[:, None, :, None].expand_as(states))
        # A window that starts on a token and ends on a new position, which is the one that it belongs to.
        wanted = (moved[:, :-kept] & (order[:, kept:] >= kept)).expand(states.shape[1], -1, -1)
        windows = self._windows(states.movedim(0, 2), wanted)
        last = states[-kept:]
        self._states[:kept, layers] = last.clone() if len(states) < 2 * kept else last
        if layers.stop == self._layers:
            self._kept_valid = moved[:, -kept:]
            self._valid.append(valid)

        def solve() -> Tensor:
            alpha = windows().transpose(0, 1)
            places = order[:, None, kept:].expand_as(alpha).to(alpha.device)
            return alpha.new_full((*alpha.shape[:2], known.shape[1]), torch.nan).scatter(2, places, alpha)[
                ..., kept:
            ]

        return solve

    def _windows(self, states: Tensor, wanted: Tensor) -> Solver:
        matrices, restore = as_matrices(states)
        shape, hidden = wanted.shape, states.shape[-1]
        flat = working(wanted).reshape(len(matrices), -1)
        if is_tensor(matrices):
            grams = step_grams(matrices, self._kept + 1)
            self._unsolved_bytes += grams.nbytes
            return lambda: _solved(grams, hidden, flat).reshape(shape)
        try:
            alpha = restore(track(matrices, self._kept + 1, flat))
        except SpectralError:
            return _refuse  # On reading: a monitor must not stop the generation that it watches.
        return lambda: alpha


@torch.inference_mode()
def _solved(grams: Tensor, hidden: int, wanted: Tensor) -> Tensor:
    values, _ = solve_windows(grams, hidden, wanted)
    if not grams.isfinite().all():
        raise not_finite()
    return fit_spectrum(values).alpha


def _refuse() -> Tensor:
    raise not_finite()
