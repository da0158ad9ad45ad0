"""Several processes on one run, and one model on several devices."""

import multiprocessing
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import numpy as np
import pytest
from filelock import FileLock
from recorded import PATIENCE, assert_same_run, exit_code, forked, forks, plain_plan, tiny_plan
from transformers import AutoModelForCausalLM

from spectral.evidence.format import open_run
from spectral.evidence.store import record


@forks
def test_processes_that_want_one_run_share_its_jobs(tmp_path):
    each_has_a_job = multiprocessing.get_context("fork").Barrier(3)
    met = []

    def note(job):
        (tmp_path / f"{job.name} {os.getpid()}.done").touch(exist_ok=False)
        if not met:
            met.append(each_has_a_job.wait(PATIENCE))

    def want():
        assert record(plain_plan(note, 30), tmp_path)["values"].tolist() == np.repeat(range(30), 500).tolist()

    assert [exit_code(child) for child in [forked(want) for _ in range(3)]] == [0, 0, 0]
    jobs, workers = zip(*(path.stem.split() for path in tmp_path.glob("*.done")), strict=True)
    assert (len(jobs), len(set(jobs)), len(set(workers))) == (30, 30, 3)
    assert not list((tmp_path / "plain").glob(".*"))


@forks
def test_the_job_of_a_process_that_dies_is_taken_over(tmp_path):
    holding = multiprocessing.get_context("fork").Event()
    stuck = forked(lambda: record(plain_plan(lambda _: (holding.set(), time.sleep(PATIENCE))), tmp_path))
    assert holding.wait(PATIENCE)
    done = []

    def note(job):
        done.append(job.spec)
        if job.spec == 2:
            stuck.kill()

    assert len(record(plain_plan(note), tmp_path)["values"]) == 1500
    assert done == [1, 2, 0]


def test_two_ranks_of_torchrun_equal_one_process(tiny_folder, tmp_path):
    plan = tiny_plan(tiny_folder, limit=24, max_new_tokens=12)
    alone = record(plan, tmp_path / "alone")
    folder = tmp_path / "ranks" / "phase"
    folder.mkdir(parents=True)
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command += ["--nproc-per-node=2", "-m", "spectral", "measure", tiny_folder, "--suite=phase", "--limit=24"]
    command += ["--max-new-tokens=12", "--batch-size=2", "--device=cpu", "--out", folder.parent]
    said = ""
    with ExitStack() as jobs:
        # The run is so short that the first rank up could finish it, so hold every job until both wait.
        for job in plan.manifest.jobs:
            jobs.enter_context(FileLock(folder / f".{job.name}.lock"))
        ranks = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8")
        watchdog = threading.Timer(PATIENCE, ranks.terminate)
        watchdog.start()
        while said.count("waiting for parts") < 2 and (line := ranks.stdout.readline()):
            said += line
    with ranks:
        said += ranks.stdout.read()
    watchdog.cancel()
    assert ranks.returncode == 0, said
    shares = [int(share) for share in re.findall(r"rank \d recorded (\d+) of \d+ parts", said)]
    assert len(shares) == 2 and min(shares) > 0 and sum(shares) == len(plan.manifest.jobs), said
    assert_same_run(open_run(folder), alone, 1e-4)


@pytest.mark.parametrize("on_disk", ["model.layers.1", "model.embed_tokens", "lm_head"])
def test_a_model_spread_by_a_device_map_gives_the_same_numbers(
    tiny_folder, undisturbed, tmp_path, monkeypatch, on_disk
):
    load, loaded = AutoModelForCausalLM.from_pretrained, []
    modules = ["embed_tokens", "rotary_emb", "layers.0", "layers.1", "layers.2", "norm"]
    placed = dict.fromkeys(["lm_head", *(f"model.{name}" for name in modules)], "cpu") | {on_disk: "disk"}

    def spread(folder, *, device_map, **options):
        # A tiny model fits anywhere, so the placement that a large one would get is given here.
        assert device_map == "auto"
        loaded.extend(load(folder, device_map=placed, offload_folder=tmp_path / "offload", **options))
        return loaded

    monkeypatch.setattr(AutoModelForCausalLM, "from_pretrained", spread)
    run = record(tiny_plan(tiny_folder, device_map="auto"), tmp_path)
    assert all(weight.is_meta for weight in loaded[0].get_submodule(on_disk).parameters())
    assert_same_run(run, undisturbed, 1e-4)
