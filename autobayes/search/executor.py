"""Run trials in this process, on every core or GPU."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Protocol

import torch

from autobayes.data.splits import Split
from autobayes.nets.network import Batch
from autobayes.search.candidates import Candidate
from autobayes.store.records import Stage
from autobayes.training.hardware import usable_cores
from autobayes.training.schedule import Allowance, Cancelled
from autobayes.training.trial import Outcome, run_trial, viewer_of

_MOST_THREADS_OF_TRIALS = 4
"""Trials share the interpreter's lock between kernels, so further cores go to wider kernels instead."""


@dataclass(frozen=True)
class Job:
    id: int
    stage: Stage
    candidate: Candidate
    seed: int
    allowance: Allowance


@dataclass(frozen=True)
class Result:
    seconds: float
    outcome: Outcome | None = None
    error: str | None = None
    stopped: bool = False


class JobSource(Protocol):
    def next(self) -> Job | None:
        """The next job, or None when no more should start."""

    def finished(self, job: Job, result: Result) -> None: ...


class Workbench:
    """The data on one device, with its cached views."""

    def __init__(self, rows: Batch, split: Split, device: str) -> None:
        self.rows, self.split = Batch(*(field.to(device) for field in rows)), split
        self.viewer = viewer_of(self.rows)

    def attempt(
        self, job: Job, stop: threading.Event | None = None, watch: Callable[[float], None] | None = None
    ) -> Result:
        """Run a job. Whatever goes wrong in it fails that trial alone."""
        start = time.monotonic()
        try:
            outcome = run_trial(
                self.rows,
                self.split,
                job.candidate.recipe,
                seed=job.seed,
                allowance=job.allowance,
                stop=stop,
                viewer=self.viewer,
                watch=watch,
            )
        except Cancelled:
            raise
        except TimeoutError as error:
            return Result(time.monotonic() - start, error=str(error), stopped=True)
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
        benches = {device: Workbench(rows, split, device) for device in set(free)}
        running: dict[Future[Result], tuple[Job, str]] = {}
        threads = torch.get_num_threads()
        pool = ThreadPoolExecutor(len(free), initializer=_prepare_thread, initargs=(max(1, self.cores // len(free)),))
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
