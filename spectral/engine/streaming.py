"""The spectrum of a whole data set, from a running covariance whose size does not depend on the samples.

Batches are centred on their own means and combined by the pairwise update of Chan, Golub and LeVeque, so no
large terms cancel. Only the lower triangle is kept up to date, since the eigensolver reads no other.
"""

import math
from contextlib import nullcontext
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from spectral.engine.arrays import Array, is_tensor, namespace, placed, scratch, working
from spectral.engine.fit import FEWEST, fit_spectrum, participation_ratio
from spectral.engine.spectrum import not_finite
from spectral.errors import SpectralError

FIT_RANGE = (11, 100)
"""The first and last eigenvalue of α-ReQ's fit, counted from 1 (Agrawal et al., 2022)."""
_RANKME_EPSILON = 1e-7
_TILE_ROWS = 1024
"""Samples that are converted to float64 at once."""
_PANELS, _NARROWEST_PANEL = 8, 128
"""The triangle is updated in panels of rows, which saves nearly half of the product."""


@dataclass(frozen=True)
class DatasetSpectrum:
    """A data set's measures. λ are its centred covariance's eigenvalues, and σ ∝ √λ its singular values.

    Attributes:
        samples, width: The shape of all the features together.
        rank: How many σ exceed 10⁻⁶ σ₁. Only those count, but in `rankme`.
        rankme: exp(-Σ p ln p) for p = s / Σs + 10⁻⁷, where s are the uncentred singular values.
        alpha_req: Minus the slope of ln λₖ on ln k, weighted by 1/k. NaN on fewer than 3 values.
        fit_first, fit_last: The range of k in that fit. It stops at the rank.
        alpha, r2, effective_rank: As by `fit_alpha`, unless the samples differ by round-off alone.
        participation_ratio: (Σσ)² / Σσ², as in `fit_alpha`.
        eigenvalue_participation_ratio: (Σλ)² / Σλ², the usual one.
        eigenvalues: (rank,), the λ in descending order.
    """

    samples: int
    width: int
    rank: int
    rankme: float
    alpha_req: float
    fit_first: int
    fit_last: int
    alpha: float
    r2: float
    effective_rank: float
    participation_ratio: float
    eigenvalue_participation_ratio: float
    eigenvalues: np.ndarray = field(repr=False, compare=False)


class StreamingSpectrum:
    """Accumulate features batch by batch, and measure the spectrum of all of them.

    It holds one float64 (width, width) matrix, on the device of the first features.

    Example:
        >>> stream = spectral.StreamingSpectrum()
        >>> for batch in loader:
        ...     stream.update(encoder(batch))
        >>> stream.compute().rankme
    """

    def __init__(self) -> None:
        self.samples = 0
        self.width = 0
        # The mean is kept relative to the first sample, so a large offset costs it no digits.
        self._origin: Array = None
        self._mean: Array = None
        self._scatter: Array = None

    def update(self, features: Array) -> "StreamingSpectrum":
        """Add samples. A batch that is refused leaves the stream as it was.

        Args:
            features: (samples, width), a tensor or an array of any real type. No gradient is kept.

        Returns:
            This stream.
        """
        features = _checked(features)
        for start in range(0, len(features), _TILE_ROWS):
            tile = features[start : start + _TILE_ROWS]
            rows = scratch(tile, len(tile) + 1, tile.shape[1])
            rows[:-1] = tile
            self._prepare(rows[0])
            rows = placed(rows, self._scatter)
            rows[:-1] -= self._origin
            mean = rows[:-1].mean(0)
            rows[:-1] -= mean
            rows[-1] = self._move_mean(len(tile), mean)
            self._add_products(rows)
        return self

    def merge(self, other: "StreamingSpectrum") -> "StreamingSpectrum":
        """Add another stream's samples, exactly and in place.

        Args:
            other: A stream of the same width, on any device. It is left as it was.

        Returns:
            This stream.
        """
        if not isinstance(other, StreamingSpectrum):
            raise SpectralError(f"Only a StreamingSpectrum can be merged, not a {type(other).__name__}.")
        if other.samples:
            self._prepare(other._origin)
            self._scatter += placed(other._scatter, self._scatter)
            self._add_products(self._move_mean(other.samples, other._mean_from(self._origin))[None])
        return self

    def across_ranks(self, group: Any = None) -> "StreamingSpectrum":
        """Merge every rank's stream by `torch.distributed`. Every rank must call it, even with no samples.

        Args:
            group: The process group, by default the world.

        Returns:
            A new stream of all the samples, on every rank. This one is left as it was, and can go on.
        """
        import torch
        import torch.distributed as dist

        if not dist.is_initialized():
            raise SpectralError("There are no ranks to merge: call torch.distributed.init_process_group().")
        backends = dist.get_backend_config(group)  # Such as "cpu:gloo,cuda:gloo" or "cuda:nccl".
        device = "cpu" if "cpu:" in backends else backends.split(":")[0]
        shapes = torch.zeros(dist.get_world_size(group), 2, dtype=torch.int64, device=device)
        shapes[dist.get_rank(group)] = torch.tensor([self.samples, self.width])
        dist.all_reduce(shapes, group=group)
        widths = {rank: width for rank, (samples, width) in enumerate(shapes.tolist()) if samples}
        if len(set(widths.values())) > 1:
            raise SpectralError(f"The ranks' features differ in width: {widths}.")
        whole = StreamingSpectrum()
        if not widths:
            return whole
        first = min(widths)
        origin = torch.zeros(widths[first], dtype=torch.float64, device=device)
        if dist.get_rank(group) == first:
            origin += placed(self._origin, origin)
        dist.broadcast(origin, group=group, group_src=first)
        whole._prepare(origin)
        whole.merge(self)
        own_mean, whole.samples = whole._mean, int(shapes[:, 0].sum())
        whole._mean = own_mean * (self.samples / whole.samples)
        dist.all_reduce(whole._mean, group=group)
        whole._add_products((own_mean - whole._mean)[None] * math.sqrt(self.samples))
        dist.all_reduce(whole._scatter, group=group)
        return whole

    def compute(self, fit_range: tuple[int, int] = FIT_RANGE) -> DatasetSpectrum:
        """Measure the samples so far. More can be added afterwards.

        Args:
            fit_range: The first and last eigenvalue of α-ReQ's fit, counted from 1.

        Returns:
            `.alpha_req`, `.rankme`, `.alpha`, `.effective_rank`, `.samples` and more: a `DatasetSpectrum`.
        """
        first, last = checked_range(fit_range)
        if self.samples < 2:
            raise SpectralError(f"A spectrum needs at least 2 samples, and there are {self.samples}.")
        mean = self._origin + self._mean
        centred = _eigenvalues(self._scatter)
        uncentred = _eigenvalues(self._scatter + self.samples * mean[:, None] * mean)
        # The two spectra interlace, which bounds the round-off that a large mean leaves in the second.
        uncentred = uncentred.clip(centred, np.r_[np.inf, centred[:-1]])
        fit = fit_spectrum(np.sqrt(centred[: self.samples - 1]))
        eigenvalues = centred[: int(fit.rank)] / (self.samples - 1)
        last = min(last, len(eigenvalues))
        return DatasetSpectrum(
            samples=self.samples,
            width=self.width,
            rank=len(eigenvalues),
            rankme=_rankme(np.sqrt(uncentred[: self.samples])),
            alpha_req=-weighted_line(eigenvalues, first, last)[0],
            fit_first=first,
            fit_last=last,
            alpha=float(fit.alpha),
            r2=float(fit.r2),
            effective_rank=float(fit.effective_rank),
            participation_ratio=float(fit.participation_ratio),
            eigenvalue_participation_ratio=float(participation_ratio(eigenvalues)),
            eigenvalues=eigenvalues,
        )

    def _prepare(self, sample: Array) -> None:
        """Checks a float64 sample's width. The first sample decides the width, the origin and the device."""
        if self._scatter is None:
            xp, width = namespace(sample), len(sample)
            # A tensor made in inference mode could not be updated outside it.
            with xp.inference_mode(False) if is_tensor(sample) else nullcontext():
                self._scatter = xp.zeros((width, width), dtype=xp.float64, device=sample.device)
            self.width, self._origin, self._mean = width, xp.asarray(sample, copy=True), xp.zeros_like(sample)
        elif len(sample) != self.width:
            raise SpectralError(f"These features have width {len(sample)}, and earlier ones {self.width}.")

    def _mean_from(self, origin: Array) -> Array:
        return (placed(self._origin, origin) - origin) + placed(self._mean, origin)

    def _move_mean(self, samples: int, mean: Array) -> Array:
        """Counts in a group of samples. Gives a row whose outer product is the scatter between the means."""
        shift, before = mean - self._mean, self.samples
        self.samples += samples
        self._mean = self._mean + shift * (samples / self.samples)
        return shift * math.sqrt(before * samples / self.samples)

    def _add_products(self, rows: Array) -> None:
        size = max(_NARROWEST_PANEL, math.ceil(self.width / _PANELS))
        for start in range(0, self.width, size):
            stop = start + size
            self._scatter[start:stop, :stop] += rows[:, start:stop].T @ rows[:, :stop]


def _checked(features: Array) -> Array:
    if is_tensor(features):
        # Tensors stay in torch on a CPU too: between forward passes, NumPy's threads would fight the model's.
        features = features.detach().cpu() if features.is_mps else features.detach()  # MPS has no float64.
    else:
        features = np.asarray(features)
    if features.ndim != 2 or not features.shape[1]:
        raise SpectralError(f"Features need the shape (samples, width), not {tuple(features.shape)}.")
    if features.is_complex() if is_tensor(features) else features.dtype.kind not in "fiub":
        raise SpectralError(f"Features must be real numbers, not {features.dtype}.")
    # The extremes show any NaN or infinity, and need no array of flags.
    if len(features) and not (math.isfinite(features.min()) and math.isfinite(features.max())):
        raise not_finite()
    return features


def checked_range(fit_range: Any) -> tuple[int, int]:
    """A user's `fit_range`, as its two ends."""
    match fit_range:
        case (Integral() as first, Integral() as last) if 1 <= int(first) <= int(last) - FEWEST + 1:
            return int(first), int(last)
    raise SpectralError(
        f"fit_range is the first and last of at least {FEWEST} eigenvalues, counted from 1, "
        f"such as {FIT_RANGE}. It cannot be {fit_range!r:.60}."
    )


def _eigenvalues(lower: Array) -> np.ndarray:
    """Descending and on the host, from a symmetric matrix's lower triangle."""
    lower = working(lower)
    xp = namespace(lower)
    if not xp.isfinite(lower.diagonal()).all():
        raise SpectralError("The features are so large that their squares overflow float64. Scale them down.")
    return np.array(xp.linalg.eigvalsh(lower).tolist())[::-1].clip(0)


def _rankme(values: np.ndarray) -> float:
    if not values.any():
        return math.nan
    shares = values / values.sum() + _RANKME_EPSILON
    return math.exp(-shares @ np.log(shares))


def weighted_line(eigenvalues: np.ndarray, first: int, last: int) -> tuple[float, float]:
    """α-ReQ's fit: the slope and intercept of ln λₖ on ln k, with weights 1/k. NaN on too few values."""
    k = np.arange(first, last + 1)
    if len(k) < FEWEST:
        return math.nan, math.nan
    slope, intercept = np.polyfit(np.log(k), np.log(eigenvalues[k - 1]), 1, w=k**-0.5)  # It squares `w`.
    return float(slope), float(intercept)
