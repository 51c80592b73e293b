"""Run trials in this process, on every core or GPU."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Protocol

import torch

from autobayes.data.splits import Split
from autobayes.nets.network import Batch
from autobayes.search.domain import Candidate
from autobayes.store.records import Stage
from autobayes.training.hardware import usable_cores
from autobayes.training.schedule import Cancelled
from autobayes.training.trial import Outcome, run_trial

_MOST_THREADS_OF_TRIALS = 4
"""Trials share the interpreter's lock between kernels, so further cores go to wider kernels instead."""


@dataclass(frozen=True)
class Job:
    id: int
    stage: Stage
    candidate: Candidate
    seed: int
    seconds: float


@dataclass(frozen=True)
class Result:
    seconds: float
    outcome: Outcome | None = None
    error: str | None = None


class JobSource(Protocol):
    def next(self) -> Job | None:
        """The next job, or None when no more should start."""

    def finished(self, job: Job, result: Result) -> None: ...


def attempt(rows: Batch, split: Split, job: Job, stop: threading.Event | None = None) -> Result:
    """Run a job. Whatever goes wrong in it fails that trial alone."""
    start = time.monotonic()
    try:
        outcome = run_trial(rows, split, job.candidate.recipe, seed=job.seed, seconds=job.seconds, stop=stop)
    except Cancelled:
        raise
    except Exception as error:
        return Result(time.monotonic() - start, error=f"{type(error).__name__}: {error}")
    return Result(time.monotonic() - start, outcome)


class InProcess:
    """Trials in threads. torch releases the interpreter's lock in kernels, and the data is never copied."""

    def __init__(self, devices: Sequence[str], stop: threading.Event, *, in_order: bool) -> None:
        """With `in_order`, results are handed over in the order of their jobs, which makes a run repeatable."""
        self.cores = usable_cores()
        self.devices = ["cpu"] * min(self.cores, _MOST_THREADS_OF_TRIALS) if devices == ["cpu"] else list(devices)
        self.stop, self.in_order = stop, in_order

    @property
    def workers(self) -> int:
        return len(self.devices)

    def run(self, rows: Batch, split: Split, source: JobSource, most: int | None = None) -> None:
        """Run the source's jobs until it has no more, `most` at a time."""
        free = self.devices[:most]
        resident = {device: Batch(*(field.to(device) for field in rows)) for device in set(free)}
        running: dict[Future[Result], tuple[Job, str]] = {}
        threads = torch.get_num_threads()
        pool = ThreadPoolExecutor(len(free), initializer=_prepare_thread, initargs=(max(1, self.cores // len(free)),))
        try:
            while True:
                while free and (job := source.next()):
                    device = free.pop()
                    running[pool.submit(attempt, resident[device], split, job, self.stop)] = job, device
                if not running:
                    return
                done, _ = wait(list(running)[: 1 if self.in_order else None], return_when=FIRST_COMPLETED)
                future = done.pop()
                job, device = running.pop(future)
                free.append(device)
                if not isinstance(future.exception(), Cancelled):
                    source.finished(job, future.result())
        except BaseException:
            self.stop.set()
            raise
        finally:
            pool.shutdown()
            torch.set_num_threads(threads)


def _prepare_thread(threads: int) -> None:
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # Confident softmax outputs underflow, and denormal arithmetic is slow.
