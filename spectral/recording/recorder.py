"""Getting tasks through a model: which go together, and what to do when memory runs out."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from spectral.errors import SpectralError
from spectral.evidence.metrics import Numbers
from spectral.evidence.store import Report
from spectral.inference import decoding
from spectral.inference.memory import HELD_BYTES, lighter_precision, max_batch_size, on_host
from spectral.inference.oom import is_out_of_memory, release_memory
from spectral.inference.requests import BatchBudget, Request
from spectral.inference.scheduler import shared_prefixes
from spectral.models import prompts
from spectral.models.loading import Model
from spectral.tasks.task import Task

Transcripts = Mapping[int, decoding.Transcript]
"""By their tasks' indices."""
Measure = Callable[[Transcripts], Mapping[int, Numbers]]

_BATCHES_A_JOB = 6
"""A batch thins out at the end of its job, so a job should refill it several times."""
_JOB_TASKS = 256
_HOST_JOB_WORK = 6e13
"""Parameters times tokens, if every response ran to its limit: minutes on a CPU, which a kill may lose."""
_FEW_JOBS = 8
"""Where the user bounds the batch, jobs grow past it only once there are this many to keep and share."""
_MEASURED_TOGETHER = 32
"""The most transcripts on a GPU, and no more than a batch, so that halving one after an OOM frees these too.

A CPU measures each at once, while its states are in the cache.
"""


@dataclass
class Recorder:
    """Teacher-forces the responses that tasks bring, and generates the others, up to their `limits`."""

    model: Model
    tasks: Sequence[Task]
    encoded: Sequence[prompts.Encoded]
    limits: Sequence[int]
    measure: Measure
    """Takes some finished transcripts, whose states last only until it returns."""
    scores: bool = True
    """Whether a teacher-forced response gets `logprobs` and `entropies`, which need the LM head."""

    def __post_init__(self) -> None:
        self.lengths = [item.length + limit for item, limit in zip(self.encoded, self.limits, strict=True)]
        # A resumed run keeps its first jobs, but not their batch size. Lowered when memory runs out.
        self._batch_size = self.model.settings.batch_size or max_batch_size(self.model.device)
        self._share_of_memory = 1.0

    def jobs(self) -> list[list[int]]:
        """The tasks of each job: those with one prefix, longest first so that an OOM shows soon."""
        prefixes = shared_prefixes([item.prompt for item in self.encoded])
        groups: dict[tuple[int, ...], list[int]] = {}
        for task in sorted(range(len(self.lengths)), key=lambda task: -self.lengths[task]):
            groups.setdefault(prefixes[task], []).append(task)
        waiting = [task for group in groups.values() for task in group]
        jobs, start = [], 0
        while left := len(waiting) - start:
            first = waiting[start]
            most = self._job_size(self.lengths[first], len(prefixes[first]))
            size = math.ceil(left / math.ceil(left / most))
            jobs.append(waiting[start : start + size])
            start += size
        return jobs

    def _job_size(self, length: int, shared: int) -> int:
        """The most tasks in a job whose first has this many tokens, some of which others share."""
        batch = self.model.planned_batch_size(length)
        size = min(_BATCHES_A_JOB * batch * length // (length - shared), max(_JOB_TASKS, 2 * batch))
        if on_host(self.model.device):
            size = min(size, int(_HOST_JOB_WORK / self.model.facts["parameters"] / (length - shared)))
        if self.model.settings.batch_size:
            size = min(size, len(self.lengths) // _FEW_JOBS)
        processes = int(os.environ.get("WORLD_SIZE", "1"))  # Set by torchrun.
        return min(max(size, batch), math.ceil(len(self.lengths) / processes))

    def record(self, tasks: Sequence[int], report: Report) -> list[Numbers]:
        """What `measure` gives for each of these tasks, with its `index` and `batch_size`, in their order."""
        done: dict[int, Numbers] = {}
        while left := [task for task in tasks if task not in done]:
            longest = max(self.lengths[task] for task in left)
            tokens = self.model.planned_batch_size(longest) * longest
            budget = BatchBudget(min(self._batch_size, len(left)), int(tokens * self._share_of_memory))
            try:
                self._record(left, budget, done, lambda count: report(count / len(tasks)))
                continue
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            if budget.requests == 1:
                raise self._out_of_memory(max(sorted(set(left) - set(done)), key=self.lengths.__getitem__))
            self._batch_size = math.ceil(budget.requests / 2)
            self._share_of_memory /= 2
            release_memory()  # Only now, since the error's traceback held the failed batch's tensors.
        return [done[task] for task in tasks]

    def _record(
        self, tasks: Sequence[int], budget: BatchBudget, done: dict[int, Numbers], report: Report
    ) -> None:
        """Adds each task to `done` as it is measured, and reports how many are done, counting fractions."""
        requests = [self._request(task) for task in tasks]
        shared = [len(prefix) for prefix in shared_prefixes([request.prompt for request in requests])]
        pending = dict(enumerate(requests))
        held: dict[int, decoding.Transcript] = {}

        def on_step() -> None:
            # A task counts as if it will run to its limit, and measuring it as a fifth of its work.
            fed = (max(0, one.fed - shared[at]) / (one.longest - shared[at]) for at, one in pending.items())
            report(len(done) + 0.8 * sum(fed))

        def measure_held() -> None:
            for task, numbers in self.measure({tasks[at]: one for at, one in held.items()}).items():
                done[task] = {"index": task} | numbers | {"batch_size": np.int32(budget.requests)}
            while held:
                del pending[held.popitem()[0]]
            on_step()

        ends = prompts.end_tokens(self.model.network, self.model.tokenizer)
        most = 1 if on_host(self.model.device) else min(_MEASURED_TOGETHER, budget.requests)
        for at, transcript in decoding.transcribe(self.model.network, requests, ends, budget, on_step):
            held[at] = transcript
            del transcript  # Or it would outlast the next forward passes.
            size = sum(one.states.untyped_storage().nbytes() for one in held.values())
            if len(held) == min(most, len(pending)) or size >= HELD_BYTES:
                measure_held()

    def _request(self, task: int) -> Request:
        item = self.encoded[task]
        if item.response is None:
            return Request(item.prompt, limit=self.limits[task], sampling=self.tasks[task].sampling)
        return Request(item.prompt, item.response, scored=self.scores)

    def _out_of_memory(self, task: int) -> SpectralError:
        fewer = "fewer new tokens, " if self.limits[task] else ""
        lighter = lighter_precision(self.model.precision)
        return SpectralError(
            f"{self.model.device} ran out of memory with one task at a time. The longest left is "
            f"{self.tasks[task].id}, of up to {self.lengths[task]:,} tokens. Unless another program holds "
            f"the memory, it needs {fewer}a shorter text, {lighter}or a larger device."
        )
