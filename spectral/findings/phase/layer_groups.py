"""Stretches of a model's layers, which make models of different depths comparable."""

import numpy as np

from spectral.evidence.format import Run
from spectral.findings.phase.task_types import TypeMeans, type_means
from spectral.printed import paper

QUARTERS = ("first quarter", "second quarter", "third quarter", "last quarter")


def quarters(run: Run, span: str = "whole") -> dict[str, TypeMeans]:
    """α in each quarter of the layers. With fewer than four layers, the later quarters have no values."""
    pieces = np.array_split(run[f"alpha.{span}"], len(QUARTERS), axis=1)
    return {name: type_means(run, piece) for name, piece in zip(QUARTERS, pieces, strict=True)}


def early_and_late(run: Run) -> tuple[TypeMeans, TypeMeans]:
    """α in the first 60% of the layers, the paper's early-to-middle ones (App. C.3), and in the rest."""
    alpha = run["alpha.whole"]
    split = round(paper("geometry")["reversal"]["early_share"] * alpha.shape[1])
    return type_means(run, alpha[:, :split]), type_means(run, alpha[:, split:])


def each_layer(run: Run, span: str = "whole") -> list[TypeMeans]:
    """α in each layer by itself."""
    return [type_means(run, layer[:, None]) for layer in run[f"alpha.{span}"].T]
