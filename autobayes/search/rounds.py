"""A round of trials: candidates from one source, run until time, trials or candidates run out."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from autobayes.data.rows import Rows
from autobayes.data.splits import Split
from autobayes.features.cache import FeatureCache
from autobayes.search.candidates import Candidate
from autobayes.search.jobs import Job, JobSource, Result
from autobayes.search.ledger import Ledger
from autobayes.search.settings import SearchSettings
from autobayes.store.records import Stage, Trial
from autobayes.training.schedule import TimeBudget
from autobayes.training.trainer import CHECKPOINTS

_HOPELESS_FAILURES = 12
_RECENT, _FEWEST_CURVES = 100, 8


class Executor(Protocol):
    workers: int
    gpu_bytes: int
    """The memory that one trial has on its GPU, or 0."""
    stops_weak_trials: bool
    starting_seconds: float
    """That its workers take to start, in each call of `run`."""

    def run(self, rows: Rows, split: Split, source: JobSource, most: int | None = None) -> None: ...


@dataclass(frozen=True)
class SearchContext:
    """What every round of one search shares."""

    settings: SearchSettings
    rows: Rows
    split: Split
    ledger: Ledger
    executor: Executor
    stop: threading.Event
    end: float
    """The elapsed time by which training must be over."""
    cache: FeatureCache
    owed: Callable[[], float] = lambda: 0.0
    """The seconds before `end` that the estimate needs, as far as the trials so far show."""


@dataclass
class Round:
    run: SearchContext
    propose: Callable[[], Candidate | None]
    until: float
    """The elapsed time by which its trials must end."""
    longest: Callable[[Candidate], float]
    """The most seconds that one trial may take."""
    stage: Stage = "full"
    observe: Callable[[Trial], None] = lambda trial: None
    _failures_in_a_row: int = 0
    _repeat: Job | None = None
    _running: set[int] = field(default_factory=set)

    def play(self, rows: Rows | None = None, most: int | None = None) -> None:
        self.run.executor.run(rows or self.run.rows, self.run.split, self, most)

    def next(self) -> Job | None:
        ledger, settings = self.run.ledger, self.run.settings
        until = min(self.until, self.run.end - self.run.owed())
        left = until - ledger.elapsed
        if self._repeat and left > 0 and not self.run.stop.is_set():
            repeat, self._repeat = self._repeat, None
            return replace(repeat, budget=TimeBudget(repeat.budget.training, left))
        begun = ledger.counted + len(self._running)
        is_first = not self._running and not any(trial.status == "finished" for trial in ledger.trials)
        if self.run.stop.is_set() or begun >= (settings.trials or float("inf")):
            return None
        recent = ledger.trials[-_HOPELESS_FAILURES:]
        if self._failures_in_a_row >= _HOPELESS_FAILURES:
            return None
        # Model A runs however little time there is. Others need a fair part of a usual trial's time.
        usual = [trial.seconds for trial in recent if trial.stage == self.stage and trial.status == "finished"]
        if not is_first and left <= (0.4 * np.median(usual) if usual else 0):
            return None
        if (candidate := self.propose()) is None:
            return None
        number, ledger.next_id = ledger.next_id, ledger.next_id + 1
        self._running.add(number)
        seed = int(np.random.SeedSequence([settings.seed, number]).generate_state(1)[0])
        budget = TimeBudget(self.longest(candidate), until - ledger.elapsed, is_first, self._floors(candidate))
        job = Job(number, self.stage, candidate, seed, budget)
        if ledger.wants_repeat and self.stage == "full" and candidate.is_baseline:
            ledger.wants_repeat, self._repeat = False, replace(job, id=-1, stage="random")
        return job

    def _floors(self, candidate: Candidate) -> tuple[float, ...]:
        """After 40% and 60% of training, the lower quartile of recent trials of the same kind."""
        kind = (self.stage, candidate.recipe.preprocessing.is_adaptive)
        recent = [t for t in self.run.ledger.trials[-_RECENT:] if (t.stage, t.adaptive) == kind]
        curves = [curve[1:3] for t in recent if len(curve := t.measurements.get("curve", ())) > len(CHECKPOINTS)]
        if not self.run.executor.stops_weak_trials or candidate.is_baseline or len(curves) < _FEWEST_CURVES:
            return ()
        # Stopped trials count among the weakest quarter, or the floor would creep upwards.
        stopped = sum(t.status == "stopped" for t in recent)
        share = (len(recent) / 4 - stopped) / len(curves)
        return (0.0, *np.quantile(curves, max(share, 0), axis=0).tolist())

    def finished(self, job: Job, result: Result) -> None:
        if job.stage == "random":
            self.run.ledger.record(job, result)
            return
        self._running.remove(job.id)
        self._failures_in_a_row = 0 if result.outcome or result.stopped else self._failures_in_a_row + 1
        self.observe(self.run.ledger.record(job, result))
