"""Randomness that leaves torch's global generator as it was."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_INITIALISING = threading.RLock()


@contextmanager
def initialising(seed: int) -> Iterator[None]:
    """Modules built inside start from `seed`, whatever other threads do. The global state is restored."""
    with _INITIALISING, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def normal(shape: Sequence[int], generator: torch.Generator) -> Tensor:
    """Standard normal noise. A population shares one draw, so each member can be replayed alone."""
    return torch.randn(tuple(shape), generator=generator, device=generator.device)


def uniform(shape: Sequence[int], generator: torch.Generator) -> Tensor:
    """Noise in [0, 1), shared like `normal`."""
    return torch.rand(tuple(shape), generator=generator, device=generator.device)


def sample_of(pool: NDArray[np.int64], most: int, seed: int) -> NDArray[np.int64]:
    """At most so many of the pool, in random order."""
    return np.random.default_rng(seed).choice(pool, min(most, len(pool)), replace=False)
