"""The data as tensors, and each member's stream of batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import torch
from torch import Tensor

from autobayes.data.dataset import Dataset
from autobayes.data.splits import Indices
from autobayes.data.targets import UNKNOWN, Nuisance
from autobayes.errors import InputError
from autobayes.nets.network import Batch
from autobayes.nets.nodes import NODES
from autobayes.nets.spec import Shapes

MOST_LEVELS = 200_000
_QUANTILE_BINS = 8
_STEPS_AT_ONCE = 64


@dataclass(frozen=True)
class Feed:
    """The rows that one member trains on, and the seed of their order."""

    labelled: Indices
    unlabelled: Indices
    seed: int


def as_tensors(data: Dataset) -> tuple[Batch, Shapes]:
    """All the rows as one batch, sharing the data's memory, and the shapes that a network needs."""
    codes, numbers = [data.y], [np.zeros(len(data.y))]
    for nuisance in data.nuisances:
        strata, prepared = _strata_and_numbers(nuisance)
        codes.append(strata)
        numbers.append(prepared)
    shapes = Shapes(
        row=data.x.shape[1:],
        n_classes=len(data.classes),
        nuisances=tuple((n.node_type, c.max() + 1) for n, c in zip(data.nuisances, codes[1:], strict=True)),
        parts=tuple(data.parts.values()),
    )
    stacked = torch.from_numpy(np.stack(codes, 1)), torch.from_numpy(np.stack(numbers, 1, dtype=np.float32))
    return Batch(shared_tensor(data.x), *stacked), shapes


def shared_tensor(array: np.ndarray) -> Tensor:
    """A tensor on the array's own memory, which may be read-only: nothing here writes to it."""
    if not array.flags.writeable:  # torch would warn of it, and DLPack takes it only from NumPy 2.1 on.
        interface = array.__array_interface__ | {"data": (array.ctypes.data, False)}
        array = np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))
    return torch.from_numpy(array)


def _strata_and_numbers(nuisance: Nuisance) -> tuple[Indices, np.ndarray]:
    node_type = NODES.get(nuisance.node_type)
    if "nuisance" not in node_type.roles:
        raise InputError(f"The node type {nuisance.node_type!r} cannot be a nuisance such as {nuisance.name!r}.")
    if node_type.discrete:
        if len(nuisance.levels) > MOST_LEVELS:
            raise InputError(
                f"The nuisance {nuisance.name!r} has {len(nuisance.levels):,} values; the limit is {MOST_LEVELS:,}."
            )
        return nuisance.codes, np.zeros(len(nuisance.codes))
    if nuisance.numbers is None:
        raise InputError(f"The nuisance {nuisance.name!r} holds text, but {nuisance.node_type!r} needs numbers.")
    known = nuisance.codes != UNKNOWN
    values = nuisance.numbers[nuisance.codes]
    edges = np.quantile(values[known], np.arange(1, _QUANTILE_BINS) / _QUANTILE_BINS)
    try:
        prepared = node_type.prepare(values[known])
    except ValueError as error:
        raise InputError(f"The nuisance {nuisance.name!r} cannot be {nuisance.node_type!r}: {error}") from None
    # A row that lacks the nuisance is masked, but its stand-in must still be a value that the type can score.
    filled = np.full(len(values), prepared[0], np.float64)
    filled[known] = prepared
    return np.where(known, np.searchsorted(edges, values), UNKNOWN), filled


def take(rows: Batch, indices: Tensor | Indices) -> Batch:
    index = torch.as_tensor(indices, device=rows.x.device)
    return Batch(*(field.index_select(0, index.flatten()).unflatten(0, index.shape) for field in rows))


def batches(rows: Batch, feeds: Sequence[Feed], labelled: int, unlabelled: int) -> Iterator[Batch]:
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
        for step in torch.from_numpy(indices).to(rows.x.device):
            yield take(rows, step)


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
