"""The scripts that record the two experiments, on a tiny model."""

import json
import runpy

import numpy as np
from commands import ROOT
from spectral.claims import test_intervention
from synthetic import judge, subject_of

from spectral.evidence.format import open_run
from spectral.evidence.witness import verify
from spectral.tasks.task import Task


def script(name, **constants):
    """Its globals, which its functions read."""
    names = runpy.run_path(str(ROOT / "examples" / name))["main"].__globals__
    names.update(constants)
    return names


def test_adapters_move_alpha_each_way_and_their_results_hold_no_text(tiny_folder, tmp_path):
    rows = [{"prompt": f"The pelican has {n} fish. How many?", "answer": str(n)} for n in range(12)]
    (tmp_path / "tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))
    sizes = {"TRAINED_ON": 6, "PROBLEMS": 6, "NEW_TOKENS": 16, "STEPS": 30, "RATE": 1e-2}
    script("move_alpha.py", **sizes)["main"](
        str(tiny_folder), tmp_path / "tasks.jsonl", tmp_path, tmp_path / "shipped"
    )
    (folder,) = (tmp_path / "shipped").glob("*/adapters")
    run = open_run(folder)
    verify(run)
    assert all(array.dtype.kind in "fib" for array in run.arrays.values())
    assert run["response_alpha"].shape == (4, 6, 3) and np.all(run["kl"][1:3] > 0)
    model = subject_of("granite350m", adapters=run)
    up, down = (
        judge(test, model).details["change in α"]
        for test in (test_intervention.test_up, test_intervention.test_down)
    )
    assert up > down + 0.05


def test_equal_answers_share_a_ballot_however_they_are_written():
    responses = ["It is $1,200.", "So she has 7 left.", "No idea.", "The answer is 1200.00", r"\boxed{7}"]
    task = Task("", "How much?", answers=("3",))
    assert list(script("adaptive_compute.py")["ballots"](task, responses)) == [0, 1, -1, 0, 1]


def test_every_sample_has_a_seed_of_its_own():
    tasks = list(script("adaptive_compute.py")["attempts"]([Task("a", ""), Task("b", "")]))
    assert [task.sampling is None for task in tasks] == [True, False, False, False, False] * 2
    assert len({task.id for task in tasks}) == 10 and len({task.sampling for task in tasks}) == 9
