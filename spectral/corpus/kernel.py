"""The embeddings that the authors publish elsewhere, for a second reconstruction of their model.

From Mobley's "Spectral Deconvolution Predicts Converged Transformer Embeddings" (mobleysoft.com, paper 123):
EEᵀ = IFFT2(FFT2(D) · FFT2(circ(k₀))), where D = log(1 + co-occurrence) = QΛQᵀ, and k₀ is the first row of
QΛ^(ε−1)Qᵀ.
"""

import numpy as np
from scipy import fft, linalg

from spectral.corpus.cooccurrence import count_pairs
from spectral.corpus.lanczos import Floats
from spectral.corpus.protocol import KERNEL_EPSILON, VOCABULARY, WEIGHT_SCALE, WIDTH
from spectral.corpus.words import Ids


def kernel_gram(matrix: Floats) -> Floats:
    """EEᵀ for a symmetric D. Eigenvalues count by their size, and any at round-off are left out."""
    values, vectors = np.linalg.eigh(matrix)
    sizes = np.abs(values)
    kept = sizes > len(matrix) * np.finfo(float).eps * sizes.max()
    first_row = vectors[:, kept] @ (vectors[0, kept] * sizes[kept] ** (KERNEL_EPSILON - 1))
    return fft.irfft2(fft.rfft2(matrix) * fft.rfft2(linalg.circulant(first_row).T), matrix.shape)


def circulant_factor(gram: Floats, width: int) -> Floats:
    """`(len(gram), width)`: the E whose EEᵀ is nearest to a circulant `gram`.

    Its eigenvectors are a cosine and a sine for each frequency. They share an eigenvalue, so a solver would
    mix them as round-off falls; the Hartley basis, cos + sin, holds one fixed choice.
    """
    size = len(gram)
    values = fft.fft(gram[0]).real
    strongest = np.argsort(-values, kind="stable")[:width]
    angles = 2 * np.pi * np.outer(np.arange(size), strongest) / size
    return (np.cos(angles) + np.sin(angles)) * np.sqrt(values[strongest].clip(0) / size)


def kernel_embeddings(train: Ids, size: int) -> Floats:
    """`(size, WIDTH)`: the kernel's rows for the paper's 4,000 active words, and random rows for the rest.

    A convolution with a circulant matrix is circulant, so a word's row follows from its rank alone.
    The authors compare kernels by cosine, which leaves the scale open: the rows get the stock one.
    """
    # In a small corpus no training word is unknown, and an empty first row would make the kernel zero.
    active = np.unique(train)[:VOCABULARY]
    pairs = count_pairs([train], size)[active][:, active]
    rows = circulant_factor(kernel_gram((pairs + pairs.T).log1p().toarray()), WIDTH)
    table, others = np.empty((size, WIDTH)), np.setdiff1d(np.arange(size), active)
    table[active] = rows / np.sqrt(np.mean(rows**2))
    table[others] = np.random.default_rng(0).standard_normal((len(others), WIDTH))
    return WEIGHT_SCALE * table
