"""Our own experiment, which the paper asks for (§6): move α by training, and see whether accuracy follows.

The loss aims to hold the model's predictions. So this could show that α is free to move without them, and
not that α is unrelated to them in a model that nobody has trained so.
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
SHORT = 30
"""Tokens in an answer that shows no working. Such an answer is seldom right, and has a low α."""


def shift(run: Run, adapter: int) -> Estimate:
    """α of the adapter's own response less that of the base model's, averaged over layers."""
    return mean(finite_mean(run["response_alpha"][adapter] - run["response_alpha"][BASE], 1), "problems")


def accuracy(run: Run, adapter: int, rival: int = BASE) -> Estimate:
    """The adapter's less its rival's."""
    return mean(run["right"][adapter] * 1.0 - run["right"][rival], "problems")


def figures(run: Run, adapter: int) -> Iterator[tuple[str, float | str]]:
    """What shows whether the shift is broad, and whether the predictions held."""
    shifts = run["response_alpha"][adapter] - run["response_alpha"][BASE]
    by_layer = finite_mean(shifts, 0)
    yield "change in α", shift(run, adapter).value
    yield "its median", np.nanmedian(finite_mean(shifts, 1))
    yield "accuracy", run["right"][adapter].mean()
    yield "change in accuracy", with_range(accuracy(run, adapter))
    yield "layers that moved by 0.1", f"{(np.abs(by_layer) >= LEAST_SHIFT).sum()} of {len(by_layer)}"
    yield "KL in training", float(run["kl"][adapter])
    yield "grades that changed", (run["right"][adapter] != run["right"][BASE]).mean()
    yield f"answers under {SHORT} tokens", (run["length"][adapter] < SHORT).mean()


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
        f"its answers under {SHORT} tokens": (run["length"][BASE] < SHORT).mean(),
    }
    judgement = rules.within(shift(run, CONTROL), -rules.SMALLEST_EFFECT, rules.SMALLEST_EFFECT)
    return judgement.beside(details=dict(figures(run, CONTROL)) | usual)


@finding.claim("against_control", "controlled", models, quantity="change in accuracy")
def test_against_control(model: Subject) -> Judgement:
    """Each moving adapter's accuracy is within 0.1 of the control's. This row was added afterwards."""
    found = {
        name: accuracy(model.run("adapters"), one, CONTROL) for name, one in (("up", UP), ("down", DOWN))
    }
    judgement = rules.all_of({name: rules.within(one, -MARGIN, MARGIN) for name, one in found.items()})
    return judgement.beside(details={name: with_range(one) for name, one in found.items()})


def answer(rows: Rows) -> Answer:
    """Both directions have to hold."""
    up, down = rows.deciding("up", "measured"), rows.deciding("down", "measured")
    alpha = [number(row.detail("change in α")) for row in (up, down)]
    right = [row.details["change in accuracy"] for row in (up, down)]
    control = rows.optional("control", "controlled")
    unmoved = str(control.details["change in accuracy"]).split()[0] if control else ""
    return Answer.of(
        Standing(min(up.verdict, down.verdict, key=rules.WORST_FIRST.index)),
        f"Adapters trained to keep the predictions move α by {alpha[0]} and "
        f"{alpha[1]}. Accuracy changes by {right[0]} and {right[1]}.",
        f"With a control adapter trained to leave α alone, accuracy changes by {unmoved}." if unmoved else "",
    )
