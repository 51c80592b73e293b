"""Run jobs on every core or GPU of this machine."""

import math
import threading
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace

import torch

from autobayes.data.rows import InMemory, Rows
from autobayes.data.splits import Split
from autobayes.features.cache import FeatureCache
from autobayes.search.jobs import Job, JobSource, Result, Workbench
from autobayes.search.shipment import Shipment
from autobayes.search.worker_process import WorkerProcess
from autobayes.tensors.hardware import cpu_workers, find_devices, switching_often, thread_pool, usable_cores
from autobayes.training.schedule import Cancelled

_WORTH_A_PROCESS = 30.0
"""Seconds of trials. A process takes about three to start, and must compute its front ends again."""
_MOST_COPIED_CELLS = 2**26


class InProcess:
    """Trials run in threads, which start at once and share the data, but also one interpreter lock.

    So in a long search, every thread but the first hands its jobs on to a process of its own.
    """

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
        self._processes: dict[int, WorkerProcess] = {}
        self._shipped: Rows | None = None

    def run(self, rows: Rows, split: Split, source: JobSource, most: int | None = None) -> None:
        """Run the source's jobs until it has no more, `most` at a time."""
        free = list(range(self.workers))[:most]
        benches = {device: Workbench(rows, split, device, self.cache) for device in set(self.devices[:most])}
        running: dict[Future[Result], tuple[Job, int]] = {}
        with switching_often(), thread_pool(len(free)) as pool:
            try:
                while True:
                    while free and (job := source.next()):
                        is_long = _WORTH_A_PROCESS <= job.budget.total < math.inf
                        if is_long and not (most or self.in_order or self._shipped):
                            self._start_processes(Shipment.of(rows, split))
                        place = free.pop()
                        process = self._processes.get(place) if rows is self._shipped else None
                        worker = process if process and process.is_ready else benches[self.devices[place]]
                        running[pool.submit(worker.attempt, job, self.stop)] = job, place
                    if not running:
                        return
                    done, _ = wait(list(running)[: 1 if self.in_order else None], return_when=FIRST_COMPLETED)
                    future = done.pop()
                    job, place = running.pop(future)
                    free.append(place)
                    if not isinstance(future.exception(), Cancelled):
                        source.finished(job, replace(future.result(), worker=self.devices[place]))
            except BaseException:
                self.stop.set()
                raise

    def _start_processes(self, shipment: Shipment) -> None:
        """Large data is not worth copying, and the user's own code may rely on the state of this process."""
        self._shipped, source = shipment.rows, shipment.rows.source
        is_small = isinstance(source, InMemory) and math.prod(source.shape) <= _MOST_COPIED_CELLS
        if is_small and not shipment.users_code:
            cores = max(1, usable_cores() // self.workers)
            self._processes = {i: WorkerProcess(shipment, self.devices[i], cores) for i in range(1, self.workers)}

    def close(self) -> None:
        while self._processes:
            self._processes.popitem()[1].close()
