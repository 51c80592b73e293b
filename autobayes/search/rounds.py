"""A round of trials: candidates from one source, run until time, trials or candidates run out."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from autobayes.data.splits import Split
from autobayes.nets.network import Batch
from autobayes.search.candidates import Candidate
from autobayes.search.executor import Job, JobSource, Result
from autobayes.search.ledger import Ledger
from autobayes.search.settings import SearchSettings
from autobayes.store.records import Stage, Trial
from autobayes.training.schedule import Allowance

_HOPELESS_FAILURES = 12


class Executor(Protocol):
    @property
    def workers(self) -> int: ...

    def run(self, rows: Batch, split: Split, source: JobSource, most: int | None = None) -> None: ...


@dataclass(frozen=True)
class Run:
    """What every round of one search shares."""

    settings: SearchSettings
    rows: Batch
    split: Split
    ledger: Ledger
    executor: Executor
    stop: threading.Event
    end: float
    """The elapsed time by which training must be over."""


@dataclass
class Round:
    run: Run
    propose: Callable[[], Candidate | None]
    until: float
    """The elapsed time by which its trials must end."""
    longest: Callable[[Candidate], float]
    """The most seconds that one trial may take."""
    stage: Stage = "full"
    observe: Callable[[Trial], None] = lambda trial: None
    _running: set[int] = field(default_factory=set)

    def play(self, rows: Batch | None = None, most: int | None = None) -> None:
        self.run.executor.run(rows or self.run.rows, self.run.split, self, most)

    def next(self) -> Job | None:
        ledger, settings = self.run.ledger, self.run.settings
        left = self.until - ledger.elapsed
        begun = len(ledger.trials) + len(self._running)
        is_first = not begun
        if self.run.stop.is_set() or begun >= (settings.trials or float("inf")):
            return None
        recent = ledger.trials[-_HOPELESS_FAILURES:]
        if len(recent) == _HOPELESS_FAILURES and all(trial.status == "failed" for trial in recent):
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
        allowance = Allowance(self.longest(candidate), self.until - ledger.elapsed, must_finish=is_first)
        return Job(number, self.stage, candidate, seed, allowance)

    def finished(self, job: Job, result: Result) -> None:
        self._running.remove(job.id)
        self.observe(self.run.ledger.record(job, result))
