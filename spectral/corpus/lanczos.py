"""The largest singular values of a sparse matrix, deterministically, repeated values included.

Rare words with one successor each give co-occurrence matrices exactly repeated singular values. A solver
that starts from one vector (ARPACK, PROPACK) sees further copies only by luck of round-off. A block of b
vectors finds up to b copies, so the block is widened whenever it finds that many.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats = NDArray[np.float64]

_RESIDUAL = 1e-6
"""Of an eigenvalue of AᵀA, relative. It bounds a singular value's relative error by half as much."""
_ROUND_OFF = 1e-13


def top_singular(matrix: sparse.csr_array, k: int) -> tuple[Floats, Floats]:
    """Up to `k` singular values, descending, and their right singular vectors as rows."""
    k = min(k, matrix.shape[1])
    width = 8
    while (found := _block_lanczos(matrix, k, width)) is not None:
        squares = found[0]
        # Further copies of the last value would fall outside the top k anyway.
        above = squares[squares > squares[-1] * (1 + _RESIDUAL) + _ROUND_OFF * squares[0]]
        if not np.any(above[width - 1 :] >= above[: max(len(above) - width + 1, 0)] * (1 - _RESIDUAL)):
            break
        width *= 4
    else:
        squares, vectors = np.linalg.eigh((matrix.T @ matrix).toarray())
        found = squares[::-1][:k], vectors.T[::-1][:k]
    return np.sqrt(found[0].clip(0)), found[1]


def _block_lanczos(matrix: sparse.csr_array, k: int, width: int) -> tuple[Floats, Floats] | None:
    """Eigenpairs of AᵀA, or None once the basis is so large that dense work is cheaper."""
    n = matrix.shape[1]
    check = int(2.5 * k) + 16 * width
    if check > n // 2:
        return None
    random = np.random.default_rng(0)
    transposed = matrix.T
    basis = np.empty((2 * check, n))
    projected = np.zeros((2 * check, 2 * check))
    size, scale = 0, 0.0
    block = random.standard_normal((width, n))
    while size + width <= n // 2:
        if size + width > len(basis):
            basis, projected = np.pad(basis, [(0, size), (0, 0)]), np.pad(projected, (0, size))
        for row in block:
            basis[size] = _unit_orthogonal(row, basis[:size], width, scale, random)
            size += 1
        block = np.ascontiguousarray((transposed @ (matrix @ basis[size - width : size].T)).T)
        scale = max(scale, float(np.linalg.norm(block)))
        # In exact arithmetic only the last two blocks overlap the new one; the full pass removes round-off.
        for start in (max(size - 2 * width, 0), 0):
            overlap = block @ basis[start:size].T
            block -= overlap @ basis[start:size]
            projected[size - width : size, start:size] += overlap
        if size >= check:
            # NumPy's, since SciPy brings a second BLAS whose threads would compete with the first's.
            squares, vectors = np.linalg.eigh(projected[:size, :size])
            squares, vectors = squares[::-1][:k], vectors.T[::-1][:k]
            residuals = np.linalg.norm(vectors[:, -width:] @ block, axis=1)
            if np.all(residuals <= _RESIDUAL * squares + _ROUND_OFF * squares[0]):
                return squares, vectors @ basis[:size]
            check = int(1.12 * size)
    return None


def _unit_orthogonal(
    row: Floats, basis: Floats, width: int, scale: float, random: np.random.Generator
) -> Floats:
    """`row`, which is orthogonal to all but the last `width` of `basis`, as the basis's next vector."""
    before = np.linalg.norm(row)
    row = row - (basis[-width:] @ row) @ basis[-width:]
    length = np.linalg.norm(row)
    if length <= _ROUND_OFF * scale:
        # The basis spans an invariant subspace, so any new direction will do.
        row = random.standard_normal(len(row))
    elif length > max(1e-2 * before, 1e-8 * scale):
        return row / length
    for _ in range(2):
        row -= (basis @ row) @ basis
    return row / np.linalg.norm(row)
