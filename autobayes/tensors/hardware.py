"""Cores, devices and number formats."""

import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch

from autobayes.errors import InputError

_MOST_WORKERS = 4
"""Threads share the interpreter's lock between kernels, so further cores go to wider kernels instead."""
_SWITCH_SECONDS = 2e-4
_COUNTING = threading.Lock()


def usable_cores() -> int:
    """torch's own count, which heeds OMP_NUM_THREADS, within this process's share of the machine."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(torch.get_num_threads(), allowed)


def cpu_workers() -> int:
    return min(usable_cores(), _MOST_WORKERS)


def prepare_thread(cores: int) -> None:
    torch.set_num_threads(cores)
    torch.set_flush_denormal(True)  # Confident softmax outputs underflow, and denormal arithmetic is slow.
    # glibc hands back to the system any block larger than the largest it has yet freed, up to 32 MB. Once one such
    # has been freed, a step's tensors reuse their pages in place of faulting in new ones.
    torch.empty(31 * 2**20, dtype=torch.uint8)


def thread_pool(workers: int) -> ThreadPoolExecutor:
    """Threads that share the cores out among their kernels."""
    return ThreadPoolExecutor(workers, initializer=_prepare_worker, initargs=(max(1, usable_cores() // workers),))


@contextmanager
def switching_often() -> Iterator[None]:
    """After each kernel, a thread would otherwise wait 5 ms for any other that is running plain Python."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(min(usual, _SWITCH_SECONDS))
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


def _prepare_worker(cores: int) -> None:
    """torch also hands a thread's count on to every later thread of the process, so another thread puts that back."""
    with _COUNTING:
        restore = threading.Thread(target=torch.set_num_threads, args=(torch.get_num_threads(),))
        prepare_thread(cores)
        restore.start()
        restore.join()


def find_devices(name: str) -> list[str]:
    """The devices that `--device NAME` means: "cuda" and "auto" take every local GPU."""
    gpus = [f"cuda:{i}" for i in range(torch.cuda.device_count())]
    found = {"auto": gpus or ["cpu"], "cpu": ["cpu"], "cuda": gpus} | {gpu: [gpu] for gpu in gpus}
    found["mps"] = ["mps"] if torch.backends.mps.is_available() else []
    if not found.get(name):
        here = ", ".join(option for option, devices in found.items() if devices)
        raise InputError(f"The device {name!r} is not available to torch here. Use one of: {here}.")
    return found[name]


def fast_precision(device: torch.device, *, enabled: bool) -> AbstractContextManager[Any]:
    """bfloat16 where the hardware computes in it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled and native)
