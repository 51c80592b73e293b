"""A worker in a process of its own, with its own interpreter lock. Jobs and results go through its standard streams."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

from autobayes.search.jobs import Job, Result
from autobayes.search.shipment import Shipment
from autobayes.training.schedule import Cancelled

_POLL_SECONDS = 0.1


class WorkerProcess:
    def __init__(self, shipment: Shipment, device: str, cores: int) -> None:
        """It starts in the background, and can take jobs once it `is_ready`."""
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        # In its own session, it does not get the terminal's Ctrl-C. The driver decides what that means.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            start_new_session=True,
        )
        self._courier = ThreadPoolExecutor(1)
        self._started = self._ask((shipment, device, cores))

    @property
    def is_ready(self) -> bool:
        return self._started.done() and not self._started.exception() and self._process.poll() is None

    def attempt(self, job: Job, stop: threading.Event) -> Result:
        answer = self._ask(job)
        while not wait([answer], _POLL_SECONDS).done:
            if stop.is_set():
                self._process.kill()
        if not answer.exception():
            result: Result = answer.result()
            return result
        self._process.kill()
        if stop.is_set():
            raise Cancelled
        return Result(0, error=f"its process ended with status {self._process.wait()}, as when memory runs out")

    def close(self) -> None:
        self._process.kill()
        self._courier.shutdown()
        with suppress(BrokenPipeError), self._process:
            pass

    def _ask(self, message: object) -> Future[Any]:
        def exchange() -> Any:
            assert self._process.stdin and self._process.stdout
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)

        return self._courier.submit(exchange)


def _serve() -> None:
    """Until the driver has gone, even if it was killed."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Schedulers send it to every process.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What a plugin prints must not mix with the answers.
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        shipment, device, cores = pickle.load(sys.stdin.buffer)
        bench, answer = shipment.unpacked(device, cores), None
        while True:
            pickle.dump(answer, answers)
            answers.flush()
            answer = bench.attempt(pickle.load(sys.stdin.buffer))
    os._exit(0)


if __name__ == "__main__":
    _serve()
