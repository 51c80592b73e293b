"""What a learner sees of the data and of the search space while its settings are chosen."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from autobayes.data.dataset import Dataset, Embedding
from autobayes.data.measurements import Modality, excerpt
from autobayes.data.rows import Shapes
from autobayes.features.preprocessing import Preprocessing
from autobayes.graphs.blueprint import Design
from autobayes.plugin import Choice, Component, Hyperparameters, Value
from autobayes.settings import Settings
from autobayes.tasks.task import Task

_OFTEN, _SEEN_CELLS = 0.02, 2**21


@dataclass(frozen=True)
class DataProfile:
    """All that defaults may know of the data and the hardware."""

    task: Task
    modality: Modality
    shapes: Shapes
    labelled_rows: int
    has_unlabelled_rows: bool
    rate: float | None = None
    columns: tuple[str, ...] = ()
    """The names of an encoded table's columns, if the user's had any."""
    gpu_bytes: int = 0
    """The memory that one trial has on its GPU, if it has one."""
    shared_label: bool = False
    """Whether the label belongs to the group."""
    backbone: Embedding | None = None
    gaps: tuple[int, ...] = ()
    """The columns of a table that often lack a value."""

    @classmethod
    def of(cls, data: Dataset, shapes: Shapes, gpu_bytes: int = 0) -> "DataProfile":
        labelled, schema = int(data.labelled.sum()), data.schema
        columns = tuple(schema.encoded_columns) if schema.named else ()
        return cls(
            data.task,
            schema.modality,
            shapes,
            labelled,
            labelled < len(data.y),
            schema.rate,
            columns,
            gpu_bytes,
            data.has_shared_label,
            data.backbone,
            _gaps(data) if schema.modality == "table" and not data.parts else (),
        )


def _gaps(data: Dataset) -> tuple[int, ...]:
    shares = 1 - np.isfinite(excerpt(data.x, _SEEN_CELLS)).mean(0)
    return tuple(np.flatnonzero(shares >= _OFTEN).tolist())


class Choices(Protocol):
    """One walk through the search space, which settles only the settings that are asked for."""

    @property
    def profile(self) -> DataProfile: ...

    @property
    def adaptive(self) -> bool:
        """Whether this trial adapts to its group."""

    def pick(self, name: str, among: Sequence[Value] = ()) -> Any:
        """A setting by its name in a search space. A value that is not `among` these gives way to the first."""

    def component(self, kind: str, among: Sequence[Value] = ()) -> Component:
        """A plugin of this kind, with its options."""

    def options(self, kind: str, name: str) -> dict[str, Value]:
        """Of one plugin."""

    def values(self, name: str) -> Sequence[Value]:
        """Those that the space allows for a choice, with its default first."""

    def is_limited(self, name: str) -> bool:
        """Whether the user's space names this setting."""

    def prefer(self, defaults: Mapping[str, Value]) -> None: ...

    def read_as(self, modalities: Collection[Modality]) -> Modality:
        """What a model for these is given: the front ends' features, if there are any and it can read a table."""

    def preprocessing(self, modality: Modality) -> Preprocessing: ...

    def shapes(self, preprocessing: Preprocessing) -> Shapes: ...


class Chosen(NamedTuple):
    settings: Settings
    preprocessing: Preprocessing
    design: Design


def asks_for_training(limits: Hyperparameters) -> bool:
    """Whether a space requires what only a network has: an optimiser, a hidden layer or an augmentation."""
    forced = (False not in h for name, h in limits.items() if name.rpartition(".")[0] == "augmentation")
    return "optimizer" in limits or 0 not in limits.get("depth", [0]) or any(forced)


def named(limits: Hyperparameters, name: str) -> list[str]:
    """The plugins to which a choice is limited, if it is."""
    return list(map(str, choice.values)) if isinstance(choice := limits.get(name), Choice) else []
