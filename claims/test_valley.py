"""A positive control from a third paper (arXiv 2510.06477): in middle layers, one direction holds the states.

It shows that the harness can find an effect, and that the untrained twin does not reproduce every one.
"""

from collections.abc import Sequence

import numpy as np

from spectral.evidence.format import Run
from spectral.findings.phase.task_types import level
from spectral.harness import rules
from spectral.harness.answers import Answer, Rows, Standing, standing
from spectral.harness.claim import Finding
from spectral.harness.pools import FIRST_MODELS, each_model_and_all
from spectral.harness.rules import Judgement, Verdict
from spectral.harness.subjects import Group
from spectral.harness.wording import name_of, number, with_range, would_decide
from spectral.text import listed

SMALLEST_FALL = 1.0
"""In bits: half as many directions."""
FALL = "fall in entropy from the first layer to the middle ones, in bits"

finding = Finding(
    "valley",
    "Training collapses the middle layers onto one direction (a positive control)",
    section="arXiv 2510.06477",
    printed="the entropy of the states' squared singular values drops in the middle layers",
    order=13,
    seen=FIRST_MODELS,
)
models_and_all = each_model_and_all("texts")


def falls(runs: Sequence[Run]) -> np.ndarray:
    """For each text, the entropy of the first layer's uncentred states less that of the middle third's."""
    found = []
    for run in runs:
        bits = run["uncentred_entropy.whole"] / np.log(2)
        third = bits.shape[1] // 3
        found.append(bits[:, 0] - bits[:, third : bits.shape[1] - third].mean(1))
    return np.mean(found, axis=0)


@finding.claim("fall", "measured", models_and_all, lead=True, quantity=FALL, series="trained model")
def test_fall(models: Group) -> Judgement:
    """Entropy is lower in the middle third of the layers than in the first."""
    texts = models.each("texts")
    return rules.direction(level(texts[0], falls(texts)), +1, SMALLEST_FALL)


@finding.claim(
    "fall", "controlled", models_and_all, lead=True, quantity=FALL, series="beyond its untrained twin"
)
def test_fall_beyond_the_twin(models: Group) -> Judgement:
    """Entropy falls further than it does in the untrained twin, on the same texts."""
    texts, untrained = models.each("texts"), falls(models.twins("texts"))
    judgement = rules.direction(level(texts[0], falls(texts) - untrained), +1, SMALLEST_FALL)
    return judgement.beside(details={"twin's fall": level(texts[0], untrained).value})


def answer(rows: Rows) -> Answer:
    """Decided on the difference from the twin."""
    fall, beyond = rows.deciding("fall", "measured"), rows.deciding("fall", "controlled")
    verdict, untrained = standing(fall.verdict, beyond.verdict), beyond.detail("twin's fall")
    lacking = [
        name_of(row.subject) for row in rows.each("fall", "controlled") if row.verdict == Verdict.REFUTED
    ]
    return Answer.of(
        verdict,
        f"By the middle layers, the entropy of the states falls by {with_range(fall, 1, signed=False)} bits.",
        f"In an untrained twin it falls by {number(untrained, 1, signed=False)}.",
        f"It falls short in {listed(lacking)}." if lacking and verdict == Standing.SUPPORTED else "",
        would_decide(beyond, SMALLEST_FALL) if verdict == Standing.INCONCLUSIVE else "",
    )
