"""Jobs, and running them in this process on every core or GPU."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from typing import Protocol

import torch

from autobayes.data.rows import Rows
from autobayes.data.splits import Split
from autobayes.errors import Fault
from autobayes.features.cache import FeatureCache
from autobayes.learners.trial import Outcome, cache_of, run_refit, run_trial
from autobayes.search.candidates import Candidate
from autobayes.store.records import Stage
from autobayes.tasks.metric import Predictions
from autobayes.tensors.hardware import cpu_workers, find_devices, thread_pool
from autobayes.training.schedule import Cancelled, GivenUp, Starved, TimeBudget


@dataclass(frozen=True)
class Job:
    id: int
    stage: Stage
    candidate: Candidate
    seed: int
    budget: TimeBudget

    def run(self, bench: "Workbench", stop: threading.Event | None) -> "Result":
        rows, recipe = bench.rows, self.candidate.recipe
        split = bench.split.shuffled(rows.labelled) if self.stage == "random" else bench.split
        return Result(
            0, run_trial(rows, split, recipe, seed=self.seed, budget=self.budget, stop=stop, cache=bench.cache)
        )


@dataclass(frozen=True)
class Refit(Job):
    """A finished trial, on some of the folds of the estimate."""

    folds: tuple[int, ...]
    steps: int

    def run(self, bench: "Workbench", stop: threading.Event | None) -> "Result":
        what = bench.rows, bench.split, self.candidate.recipe, [bench.split.study[i] for i in self.folds]
        found = run_refit(*what, steps=self.steps, seed=self.seed, budget=self.budget, stop=stop, cache=bench.cache)
        return Result(0, refitted=found)


@dataclass(frozen=True)
class Result:
    seconds: float
    outcome: Outcome | None = None
    error: str | None = None
    stopped: bool = False
    starved: bool = False
    traceback: str = ""
    worker: str = ""
    refitted: Sequence[Predictions] = ()

    @classmethod
    def failed(cls, seconds: float, fault: Fault) -> "Result":
        return cls(seconds, error=fault.error, traceback=fault.traceback)


class JobSource(Protocol):
    def next(self) -> Job | None:
        """The next job, or None when no more should start."""

    def finished(self, job: Job, result: Result) -> None: ...


class Workbench:
    """The data on one device, with its cached features."""

    def __init__(self, rows: Rows, split: Split, device: str, cache: FeatureCache | None = None) -> None:
        """`cache` is the driver's, which serves where it is of these rows and on this device."""
        self.rows, self.split = rows.to(device), split
        self.cache = cache if cache and cache.source is rows.source and device == "cpu" else cache_of(self.rows)

    def attempt(self, job: Job, stop: threading.Event | None = None) -> Result:
        """Run a job. Whatever goes wrong in it fails that trial alone."""
        start = time.monotonic()
        try:
            if fault := job.candidate.fault:
                return Result.failed(0, fault)
            result = job.run(self, stop)
        except Cancelled:
            raise
        except GivenUp as error:
            return Result(time.monotonic() - start, error=str(error), stopped=True, starved=isinstance(error, Starved))
        except Exception as error:
            return Result.failed(time.monotonic() - start, Fault.of(error))
        return replace(result, seconds=time.monotonic() - start)


class InProcess:
    """Trials in threads. torch releases the interpreter's lock in kernels, and the data is never copied."""

    stops_weak_trials = False
    starting_seconds = 0.0

    def __init__(
        self,
        device: str,
        gpus_per_trial: float,
        stop: threading.Event,
        *,
        in_order: bool,
        cache: FeatureCache | None = None,
    ) -> None:
        """With `in_order`, results are handed over in the order of their jobs, which makes a run repeatable."""
        self.stop, self.in_order, self.cache = stop, in_order, cache
        self.devices, self.gpu_bytes = find_devices(device), 0
        if self.devices == ["cpu"]:
            self.devices *= cpu_workers()
        elif self.devices != ["mps"]:
            smallest = min(torch.cuda.get_device_properties(gpu).total_memory for gpu in self.devices)
            self.gpu_bytes = int(smallest * gpus_per_trial)
            self.devices *= int(1 / gpus_per_trial)
        self.workers = len(self.devices)

    def run(self, rows: Rows, split: Split, source: JobSource, most: int | None = None) -> None:
        """Run the source's jobs until it has no more, `most` at a time."""
        free = self.devices[:most]
        benches = {device: Workbench(rows, split, device, self.cache) for device in set(free)}
        running: dict[Future[Result], tuple[Job, str]] = {}
        with thread_pool(len(free)) as pool:
            try:
                while True:
                    while free and (job := source.next()):
                        device = free.pop()
                        running[pool.submit(benches[device].attempt, job, self.stop)] = job, device
                    if not running:
                        return
                    done, _ = wait(list(running)[: 1 if self.in_order else None], return_when=FIRST_COMPLETED)
                    future = done.pop()
                    job, device = running.pop(future)
                    free.append(device)
                    if not isinstance(future.exception(), Cancelled):
                        source.finished(job, replace(future.result(), worker=device))
            except BaseException:
                self.stop.set()
                raise
