"""The settings of the corpus suites. Sections refer to Spectral Depth Theory."""

import math
from dataclasses import dataclass

# §2.1 and §2.2.
TOKENS = 500_000
VOCABULARY = 4_000
VALUES = 100
WINDOWS = (2, 5, 10, 20)
SEGMENTS = 4
MODES_PER_LAYER = 3

# The controls of the spectrum.
KEPT = (25, 50, 100, 200, 400)
CAPS = (1_000, 2_000, 8_000)
COVERAGES = (95, 97, 99)
PARTS = (16, 8, 4, 2)
"""The corpus is cut into this many parts to see how the spectrum depends on its size."""

# Appendix A.
MODEL_VOCABULARY = 15_007
WIDTH = 256
HEADS = 8
CONTEXT = 512
DEPTHS = (1, 2, 4, 6, 8, 12, 16)
HELD_OUT = 0.1
LEARNING_RATE = 3e-4
WEIGHT_DECAY = 0.01

# The reconstruction's own.
EMBEDDING_WINDOW = 5
WEIGHT_SCALE = 0.02
"""GPT-NeoX's initial standard deviation."""
STRENGTHS = {"crystal": 1.0, "weak": 0.5, "tuned": 1.0}
"""How strongly each model's layers write. The paper does not say, so `weak` shows whether it matters."""
KERNEL_EPSILON = 0.01
"""Of the authors' embedding kernel, which allows any small positive number."""
PREDICTORS = ("bigram", "window2")
"""The matrices that each predict a depth, in the order in which a sweep stores their spectra."""
BASELINES = ("none", "unigram", "bigram")
"""The models that have no layers."""


@dataclass(frozen=True)
class Effort:
    """How much a sweep does. `passages` are held out, CONTEXT tokens each; `batch` is the tuning's."""

    seeds: int = 5
    passages: int = 8
    steps: int = 200
    batch: int = 1


EFFORTS = {"sweep": Effort(), "kernel": Effort(passages=4), "tuning": Effort(seeds=1, passages=16)}
MODELS = {"sweep": ("crystal", "weak", "random"), "kernel": ("crystal", "random"), "tuning": ("tuned",)}
"""The models with layers that each suite builds. Its first is the reconstruction."""
QUICK = Effort(seeds=3, passages=1, steps=10)
QUICK_TOKENS = 50_000


def predicted_depth(participation_ratio: float) -> int:
    """§4.1. Rounding first keeps a ratio of 3 plus round-off at depth 1."""
    return math.ceil(round(participation_ratio / MODES_PER_LAYER, 9))


def swept_depths(*predicted: int) -> list[int]:
    """The paper's depths, each predicted one, and on to twice the deepest prediction."""
    return sorted({*DEPTHS, *predicted, math.ceil(1.5 * max(predicted)), 2 * max(predicted)})
