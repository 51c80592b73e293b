"""The driver's cost for each trial, and the trial rate on a local Ray against that in process."""

import argparse
import itertools
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

from autobayes.data.rows import Rows
from autobayes.data.splits import make_split
from autobayes.learners.choices import DataProfile
from autobayes.search.candidates import draw
from autobayes.search.executor import InProcess, Job, Workbench
from autobayes.search.ledger import Ledger
from autobayes.search.ray_executor import OnRay
from autobayes.search.ray_session import ray_session
from autobayes.search.resolved import ResolvedSpace
from autobayes.search.sampler import Sampler
from autobayes.search.settings import SearchSettings
from autobayes.search.space import load_space
from autobayes.store.database import _TRIALS, TrialStore
from autobayes.training.schedule import TimeBudget
from benchmarks.protocol import dataset
from benchmarks.throughput import Repeats

STORED, TIMED = 10_000, 100


def driver_cost(data, rows, split, domain):
    job = Job(0, "full", draw(domain, {"graph": "B"}), 0, TimeBudget())
    result = Workbench(rows, split, "cpu").attempt(job)
    with tempfile.TemporaryDirectory() as home:
        store = TrialStore(Path(home, "trials.sqlite"))
        first = Ledger(store, data, split, SearchSettings(), 0, lambda *_: None).record(job, result)
        sampler = Sampler(domain, 0)
        points = itertools.cycle([draw(domain, {}, sampler._at_random).point for _ in range(300)])
        copies = [first.model_copy(update={"id": i, "settings": next(points)}) for i in range(1, STORED)]
        with store._transaction() as connection:
            connection.execute(_TRIALS.insert(), [trial.model_dump(mode="json") for trial in copies])
        start = time.perf_counter()
        ledger = Ledger(store, data, split, SearchSettings(), 0, lambda *_: None)
        sampler = Sampler(domain, 0, ledger.trials)
        print(f"Resuming {STORED:,} trials: {time.perf_counter() - start:.1f} s")
        start = time.perf_counter()
        for i in range(TIMED):
            sampler.observe(ledger.record(replace(job, id=STORED + i), result))
        print(f"Scoring and recording: {TIMED / (time.perf_counter() - start):.0f} trials a second")
    for _ in domain.portfolio:
        sampler.propose()
    start = time.perf_counter()
    for _ in range(20):
        sampler.propose()
    print(f"Proposing: {(time.perf_counter() - start) / 20 * 1000:.0f} ms a trial")


class Timed(Repeats):
    def __init__(self, candidate, count):
        super().__init__(candidate, count)
        self.ends = []

    def finished(self, job, result):
        super().finished(job, result)
        self.ends.append(time.perf_counter())


def rate(executor, rows, split, candidate):
    """Trials a second, from the end of the first trial of each worker."""
    workers = executor.workers
    executor.run(rows, split, source := Timed(candidate, 8 * workers))
    return (len(source.ends) - workers) / ((sum(source.ends[-workers:]) - sum(source.ends[:workers])) / workers)


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    data = dataset("stress")
    (rows, shapes), split = Rows.of(data), make_split(data, "group", 0)
    domain = ResolvedSpace(load_space("default"), DataProfile.of(data, shapes))
    driver_cost(data, rows, split, domain)
    candidate = draw(domain, {"graph": "B"})
    here = rate(InProcess("cpu", 1, threading.Event(), in_order=False), rows, split, candidate)
    with ray_session("local"):
        there = rate(OnRay("cpu", 1, threading.Event()), rows, split, candidate)
    print(f"Trials a second: {here:.2f} in process, {there:.2f} on Ray ({there / here:.0%})")


if __name__ == "__main__":
    main()
