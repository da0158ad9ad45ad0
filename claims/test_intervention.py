"""Our own experiment, which the paper asks for (§6): move α by training, and see whether accuracy follows.

The loss holds the model's predictions. So this can show that α is free to move without them, and not that α
is unrelated to them in a model that nobody has trained so.
"""

from collections.abc import Iterator

import numpy as np

from spectral.analysis.estimate import Estimate, finite_mean, mean
from spectral.evidence.format import Run
from spectral.harness import rules
from spectral.harness.answers import Answer, Rows, Standing
from spectral.harness.claim import Finding
from spectral.harness.rules import Judgement
from spectral.harness.subjects import Subject, each_model
from spectral.harness.wording import number, with_range

finding = Finding(
    "intervention",
    "α can be moved without changing accuracy much",
    section="our own experiment",
    printed="nothing; §6 asks for an intervention",
    order=10,
    headline=True,
)
models = each_model("adapters", lambda model: "adapters" in model.shipped_suites)
BASE, UP, DOWN, CONTROL = range(4)
"""The first axis of the run's arrays."""
LEAST_SHIFT, MARGIN = 0.1, 0.1


def shift(run: Run, adapter: int) -> Estimate:
    """α of the adapter's own response less that of the base model's, averaged over layers."""
    return mean(finite_mean(run["response_alpha"][adapter] - run["response_alpha"][BASE], 1), "problems")


def accuracy(run: Run, adapter: int) -> Estimate:
    """The adapter's less the base model's."""
    return mean(run["right"][adapter] * 1.0 - run["right"][BASE], "problems")


def figures(run: Run, adapter: int) -> Iterator[tuple[str, float | str]]:
    """What shows whether the shift is broad, and whether the predictions held."""
    by_layer = finite_mean(run["response_alpha"][adapter] - run["response_alpha"][BASE], 0)
    yield "change in α", shift(run, adapter).value
    yield "change in accuracy", with_range(accuracy(run, adapter))
    yield "layers that moved by 0.1", f"{(np.abs(by_layer) >= LEAST_SHIFT).sum()} of {len(by_layer)}"
    yield "KL in training", float(run["kl"][adapter])
    yield "grades that changed", (run["right"][adapter] != run["right"][BASE]).mean()
    yield "change in tokens", (run["length"][adapter] - run["length"][BASE]).mean()


def moves_alone(model: Subject, adapter: int, sign: int) -> Judgement:
    """The rule of `up` and `down`."""
    run = model.run("adapters")
    parts = {
        "change in α": rules.direction(shift(run, adapter), sign, smallest=0, null=sign * LEAST_SHIFT),
        "change in accuracy": rules.within(accuracy(run, adapter), -MARGIN, MARGIN),
    }
    return rules.all_of(parts).beside(details=dict(figures(run, adapter)))


@finding.claim("up", "measured", models, lead=True, quantity="change")
def test_up(model: Subject) -> Judgement:
    """A LoRA raises α on its own answers by over 0.1, and changes accuracy by less than 0.1."""
    return moves_alone(model, UP, +1)


@finding.claim("down", "measured", models, lead=True, quantity="change")
def test_down(model: Subject) -> Judgement:
    """A LoRA lowers α on its own answers by over 0.1, and changes accuracy by less than 0.1."""
    return moves_alone(model, DOWN, -1)


@finding.claim("control", "controlled", models, quantity="change in α")
def test_control(model: Subject) -> Judgement:
    """The same training with a target of 0 leaves α within 0.05."""
    run = model.run("adapters")
    usual = {
        "base model's accuracy": run["right"][BASE].mean(),
        "standard deviation of its α over answers": np.nanstd(finite_mean(run["response_alpha"][BASE], 1)),
    }
    judgement = rules.within(shift(run, CONTROL), -rules.SMALLEST_EFFECT, rules.SMALLEST_EFFECT)
    return judgement.beside(details=dict(figures(run, CONTROL)) | usual)


def answer(rows: Rows) -> Answer:
    """Both directions have to hold."""
    up, down = rows.deciding("up", "measured"), rows.deciding("down", "measured")
    alpha = [number(row.detail("change in α")) for row in (up, down)]
    right = [row.details["change in accuracy"] for row in (up, down)]
    return Answer.of(
        Standing(min(up.verdict, down.verdict, key=rules.WORST_FIRST.index)),
        f"Adapters trained to keep the model's predictions move α on their own answers by {alpha[0]} and "
        f"{alpha[1]}. Accuracy changes by {right[0]} and {right[1]}.",
    )
