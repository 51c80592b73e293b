"""Each network's stream of batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from autobayes.data.rows import Batch, Rows
from autobayes.data.splits import Indices

_STEPS_AT_ONCE = 64


@dataclass(frozen=True)
class Feed:
    """The rows that one member trains on, and the seed of their order."""

    labelled: Indices
    unlabelled: Indices
    seed: int


def batches(rows: Rows, feeds: Sequence[Feed], labelled: int, unlabelled: int) -> Iterator[Batch]:
    """Endless batches, one for each feed, with the given number of rows of each kind."""
    streams = [
        [
            _shuffled(pool, size, np.random.default_rng([feed.seed, kind]))
            for kind, (pool, size) in enumerate([(feed.labelled, labelled), (feed.unlabelled, unlabelled)])
            if size
        ]
        for feed in feeds
    ]
    while True:
        indices = np.stack([np.hstack([next(stream) for stream in member]) for member in streams], 1)
        yield from rows.take_each(torch.from_numpy(indices).to(rows.device))


def _shuffled(pool: Indices, size: int, rng: np.random.Generator) -> Iterator[Indices]:
    """Epoch follows epoch without a break, so every batch is full however many rows there are."""
    needed = _STEPS_AT_ONCE * size
    queue = pool[:0]
    while True:
        if len(queue) < needed:
            epochs = np.tile(pool.astype(np.int32), (-(-needed // len(pool)), 1))
            queue = np.concatenate([queue, rng.permuted(epochs, axis=1).ravel()], dtype=np.int32)
        yield queue[:needed].reshape(_STEPS_AT_ONCE, size)
        queue = queue[needed:]
