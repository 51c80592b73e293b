"""The jobs that a search hands out, and what runs one."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from autobayes.data.rows import Rows
from autobayes.data.splits import Split
from autobayes.errors import Fault
from autobayes.features.cache import FeatureCache
from autobayes.learners.trial import Outcome, cache_of, run_refit, run_trial
from autobayes.search.candidates import Candidate
from autobayes.store.records import Stage
from autobayes.tasks.metric import Predictions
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
