"""Rows as learners read them: each role by its name, and the measurements through `take` alone."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from autobayes.data.dataset import Dataset
from autobayes.data.lazy import LazyArray
from autobayes.data.nuisances import Nuisance
from autobayes.data.splits import Indices
from autobayes.errors import InputError
from autobayes.graphs.nodes import NODES
from autobayes.parsing.labels import UNKNOWN, quantile_bins
from autobayes.settings import Settings
from autobayes.tasks.task import Task
from autobayes.tensors.state import shared_tensor

MOST_LEVELS = 200_000

_SAMPLE_ROWS, _SAMPLE_CELLS = 8192, 2**22

Places = Tensor | Indices | slice


class Shapes(Settings, frozen=True):
    row: tuple[int, ...]
    strata: int
    """How many the label has."""
    nuisances: tuple[tuple[str, int], ...] = ()
    """Each nuisance's node type and number of strata."""
    parts: tuple[tuple[int, ...], ...] = ()
    """Each measurement node's places along a row's first axis, when there are several."""


class Batch(NamedTuple):
    """Some rows in memory. A stratum of -1 says that the label or nuisance is unknown, and its value a stand-in."""

    x: Tensor
    label: Tensor
    """As the task has encoded it: a class's code, or a number."""
    stratum: Tensor
    """The label's class, or the quantile bin of its number."""
    nuisance_strata: Tensor
    """(rows, nuisances): each one's level, or its quantile bin if it is continuous."""
    nuisance_values: Tensor
    """(rows, nuisances): the prepared values of those that are continuous."""

    @property
    def group(self) -> Tensor:
        return _groups(self.nuisance_strata)

    def cpu(self) -> "Batch":
        return Batch(*(role.cpu() for role in self))


class RowSource(Protocol):
    """Measurements that are read by their rows."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def take(self, places: Tensor | slice) -> Tensor:
        """The shape of `places`, and then that of a row."""

    def to(self, device: str) -> "RowSource":
        """A source that gives its rows on that device."""


@dataclass(frozen=True)
class InMemory:
    x: Tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.x.shape)

    def take(self, places: Tensor | slice) -> Tensor:
        return _taken(self.x, places)

    def to(self, device: str) -> "InMemory":
        return InMemory(self.x.to(device))

    def __reduce__(self) -> tuple[Any, ...]:
        """As an array, which the workers of one machine can share."""
        return _in_memory, (self.x.cpu().numpy(),)


@dataclass(frozen=True)
class OnDemand:
    x: LazyArray
    device: str = "cpu"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.x.shape

    def take(self, places: Tensor | slice) -> Tensor:
        if isinstance(places, slice):
            return torch.from_numpy(self.x[places]).to(self.device)
        rows = self.x[places.flatten().cpu().numpy()]
        return torch.from_numpy(rows).to(self.device).reshape(*places.shape, *self.shape[1:])

    def to(self, device: str) -> "OnDemand":
        return OnDemand(self.x, device)


def _in_memory(x: NDArray[Any]) -> InMemory:
    return InMemory(shared_tensor(x))


@dataclass(frozen=True)
class Rows:
    """All the rows of a search. The roles are those of a `Batch`."""

    task: Task
    source: RowSource
    label: Tensor
    stratum: Tensor
    nuisance_strata: Tensor
    nuisance_values: Tensor
    given: NDArray[Any] | None = None
    """The labels in the user's own values."""
    known: dict[str, Tensor] = field(default_factory=dict)
    """Features that are too costly for each worker to compute, under their keys in a cache."""

    @classmethod
    def of(cls, data: Dataset) -> tuple["Rows", Shapes]:
        """On the data's own memory."""
        strata, values = (np.zeros((len(data.y), len(data.nuisances)), kind) for kind in (np.int64, np.float32))
        for i, nuisance in enumerate(data.nuisances):
            strata[:, i], values[:, i] = _strata_and_numbers(nuisance)
        label = torch.from_numpy(np.where(data.labelled, data.y, data.y[data.labelled][0]))
        shapes = Shapes(
            row=data.x.shape[1:],
            strata=max(data.task.size, int(data.strata.max()) + 1),
            nuisances=tuple((n.node_type, own.max() + 1) for n, own in zip(data.nuisances, strata.T, strict=True)),
            parts=tuple(data.parts.values()),
        )
        label = label.float() if label.is_floating_point() else label
        roles = label, shared_tensor(data.strata), torch.from_numpy(strata), torch.from_numpy(values)
        source = OnDemand(data.x) if isinstance(data.x, LazyArray) else _in_memory(data.x)
        return cls(data.task, source, *roles, data.given), shapes

    @classmethod
    def holding(cls, task: Task, batch: Batch) -> "Rows":
        return cls(task, InMemory(batch.x), *batch[1:])

    @property
    def _roles(self) -> tuple[Tensor, ...]:
        return self.label, self.stratum, self.nuisance_strata, self.nuisance_values

    @property
    def group(self) -> Tensor:
        return _groups(self.nuisance_strata)

    @cached_property
    def labelled(self) -> NDArray[np.bool_]:
        return (self.stratum >= 0).cpu().numpy()

    @property
    def device(self) -> torch.device:
        return self.label.device

    @property
    def cells(self) -> int:
        """In one row."""
        return math.prod(self.source.shape[1:])

    @property
    def sample_size(self) -> int:
        """Enough rows for their moments, and few enough to be cheap."""
        return max(16, min(_SAMPLE_ROWS, _SAMPLE_CELLS // self.cells))

    def take(self, places: Places) -> Batch:
        places = places if isinstance(places, slice) else torch.as_tensor(places, device=self.device)
        return Batch(self.source.take(places), *(_taken(role, places) for role in self._roles))

    def take_each(self, places: Tensor) -> Iterator[Batch]:
        """A batch for each entry along the first axis. The small roles are gathered for them all at once."""
        for own, *roles in zip(places, *(_taken(role, places) for role in self._roles), strict=True):
            yield Batch(self.source.take(own), *roles)

    def reading(self, source: RowSource) -> "Rows":
        """The same rows, with other measurements."""
        return replace(self, source=source, known={})

    def to(self, device: str) -> "Rows":
        roles: dict[str, Any] = {name: getattr(self, name).to(device) for name in Batch._fields[1:]}
        known = {key: features.to(device) for key, features in self.known.items()}
        return replace(self, source=self.source.to(device), known=known, **roles)


def _groups(nuisance_strata: Tensor) -> Tensor:
    """The held-out nuisance, or zeros if there is none."""
    return nuisance_strata[..., 0] if nuisance_strata.shape[-1] else nuisance_strata.sum(-1)


def _taken(values: Tensor, places: Tensor | slice) -> Tensor:
    if isinstance(places, slice):
        return values[places]
    return values.index_select(0, places.flatten()).reshape(*places.shape, *values.shape[1:])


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
    try:
        prepared = node_type.prepare(values[known])
    except ValueError as error:
        raise InputError(f"The nuisance {nuisance.name!r} cannot be {nuisance.node_type!r}: {error}") from None
    # A row that lacks the nuisance is masked, but its stand-in must still be a value that the type can score.
    filled = np.full(len(values), prepared[0], np.float64)
    filled[known] = prepared
    return quantile_bins(np.where(known, values, np.nan)), filled
