"""Run trials on Ray Tune. Jobs go out as Tune trials and results come back to the driver, so no disk is shared."""

import site
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import ray
import torch
from ray import cloudpickle, tune
from ray.tune.search import ConcurrencyLimiter, Searcher

from autobayes.data.rows import Rows
from autobayes.data.splits import Split
from autobayes.errors import InputError, silenced
from autobayes.importing import NAMED_MODULES
from autobayes.search.jobs import Job, JobSource, Result, Workbench
from autobayes.search.ray_session import environment
from autobayes.search.shipment import Shipment

_RETRIES = 3
"""For a trial whose worker dies. One that raises is not retried: it has failed."""
_GRACE_SECONDS = 1.0
_ASSUMED_GPU_BYTES = 16 * 2**30
_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "1",
    "RAY_AIR_NEW_OUTPUT": "0",
}


class OnRay:
    stops_weak_trials = True
    starting_seconds = 10.0

    def __init__(self, device: str, gpus_per_trial: float, stop: threading.Event) -> None:
        self.device, self.stop = device, stop
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        if device not in ("auto", "cpu", "cuda"):
            raise InputError(f"On Ray, the device is auto, cpu or cuda, not {device!r}: Ray assigns the GPUs.")
        on_gpus = sum(min(int(n["CPU"]), int(n.get("GPU", 0)) * int(1 / gpus_per_trial)) for n in nodes)
        if not nodes or (device == "cuda" and not on_gpus):
            raise InputError(f"The Ray cluster has no {'GPU' if nodes else 'CPU'} to train on. Add nodes that do.")
        self.gpus = gpus_per_trial if on_gpus and device != "cpu" else 0
        self.gpu_bytes = int(self.gpus * _ASSUMED_GPU_BYTES)
        self.workers = on_gpus if self.gpus else sum(int(node["CPU"]) for node in nodes)
        self._cores_of_a_node = min(int(node["CPU"]) for node in nodes)

    def run(self, rows: Rows, split: Split, source: JobSource, most: int | None = None) -> None:
        cores = max(1, self._cores_of_a_node // most) if most and not self.gpus else 1
        # The rows travel once through the object store, and a node's workers share one copy.
        with _with_their_code((shipment := Shipment.of(rows, split)).users_code):
            shared = ray.put((shipment, self.device, cores))
        worker = tune.with_resources(tune.with_parameters(_Worker, shared=[shared]), {"cpu": cores, "gpu": self.gpus})
        dispatch = _Dispatch(source, self.stop)
        with (
            tempfile.TemporaryDirectory(prefix="autobayes-tune-") as scratch,
            environment(_TUNE_SETTINGS),
            silenced("ray.tune"),
        ):
            while not dispatch.is_over() and dispatch.has_work():
                tune.run(
                    worker,
                    search_alg=ConcurrencyLimiter(_Proposals(dispatch), min(most or self.workers, self.workers)),
                    callbacks=[_Results(dispatch)],
                    stop=_Deadline(dispatch),
                    num_samples=-1,
                    reuse_actors=True,
                    raise_on_failed_trial=False,
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                    storage_path=scratch,
                    trial_dirname_creator=lambda trial: str(trial.trial_id),
                    verbose=0,
                )
        if dispatch.error:
            raise dispatch.error


@dataclass(frozen=True, repr=False)
class _Parcel:
    job: Job
    expires: float
    """On the wall clock, since a job may wait for its worker to start."""
    deaths: int = 0


@contextmanager
def _with_their_code(things: Iterable[Any]) -> Iterator[None]:
    """What is sent inside carries the code of the user's own modules, which the nodes may not have."""
    installed = tuple({*site.getsitepackages(), site.getusersitepackages()})
    modules = {sys.modules[thing.__module__] for thing in things} | {sys.modules[name] for name in NAMED_MODULES}
    own = [module for module in modules if not (getattr(module, "__file__", None) or "").startswith(installed)]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)


class _Worker(tune.Trainable):  # type: ignore[misc]
    def setup(self, config: dict[str, Any], shared: list[Any]) -> None:
        (shipment, device, cores), gpus = ray.get(shared[0]), ray.get_gpu_ids()
        use_gpu = gpus and (device == "cuda" or torch.cuda.is_available())
        self.bench: Workbench = shipment.unpacked("cuda" if use_gpu else "cpu", cores)
        self.place = " ".join([f"node {ray.get_runtime_context().get_node_id()[:8]}", *(f"gpu {i}" for i in gpus)])

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        parcel: _Parcel = self.config["parcel"]
        budget = replace(parcel.job.budget, total=min(parcel.job.budget.total, parcel.expires - time.time()))
        result = self.bench.attempt(replace(parcel.job, budget=budget))
        return {"done": True, "result": replace(result, worker=self.place)}

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        """A trial that loses its worker starts afresh."""

    def load_checkpoint(self, checkpoint: Any) -> None:
        """There is never one."""


class _Dispatch:
    """The driver's side. Tune would log and swallow an error in its hooks, so one is kept here instead."""

    def __init__(self, source: JobSource, stop: threading.Event) -> None:
        self.source, self.stop = source, stop
        self.out: dict[str, _Parcel] = {}
        self.error: Exception | None = None
        self._next: _Parcel | None = None
        self._again: list[_Parcel] = []

    def has_work(self) -> bool:
        if self._next is None and not self.error:
            if self._again:
                self._next = self._again.pop()
            elif job := self.source.next():
                self._next = _Parcel(job, time.time() + job.budget.total)
        return self._next is not None

    def send(self, trial_id: str) -> _Parcel:
        assert self._next
        self.out[trial_id], self._next = self._next, None
        return self.out[trial_id]

    def lost(self, trial_id: str) -> None:
        """Tune's own retries do not cover every way in which a worker dies, so the job goes out as a new trial."""
        if (parcel := self.out.get(trial_id)) and parcel.deaths < _RETRIES:
            self._again.append(replace(self.out.pop(trial_id), deaths=parcel.deaths + 1))
        else:
            self.receive(trial_id, Result(0, error=f"its worker died {_RETRIES + 1} times"))

    def receive(self, trial_id: str, result: Result) -> None:
        if (parcel := self.out.pop(trial_id, None)) and not self.error:
            try:
                self.source.finished(parcel.job, result)
            except Exception as error:
                self.error = error

    def is_over(self) -> bool:
        """Whether to abandon what is still out: on request, after an error, or when it is all overdue."""
        overdue = [not p.job.budget.must_finish and time.time() > p.expires + _GRACE_SECONDS for p in self.out.values()]
        return self.stop.is_set() or self.error is not None or (bool(overdue) and all(overdue))


class _Hook:
    """Tune pickles its hooks to save its own state, which is never restored: the store is the record."""

    def __init__(self, dispatch: _Dispatch) -> None:
        super().__init__()
        self.dispatch = dispatch

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Proposals(_Hook, Searcher):  # type: ignore[misc]
    def suggest(self, trial_id: str) -> Any:
        return {"parcel": self.dispatch.send(trial_id)} if self.dispatch.has_work() else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        if error:
            self.dispatch.lost(trial_id)

    def save(self, checkpoint_path: str) -> None:
        """See `_Hook`."""


class _Results(_Hook, tune.Callback):  # type: ignore[misc]
    def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any) -> None:
        # Taken out, or Tune would hold every trial's weights in memory.
        self.dispatch.receive(trial.trial_id, result.pop("result"))


class _Deadline(_Hook, tune.Stopper):  # type: ignore[misc]
    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.dispatch.is_over()
