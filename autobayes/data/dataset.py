"""The one form in which the engine sees data."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autobayes.data.folds import OwnFolds
from autobayes.data.lazy import Array, LazyArray, pieces_of
from autobayes.data.measurements import excerpt, rows_of
from autobayes.data.nuisances import Nuisance
from autobayes.data.schema import Schema
from autobayes.data.timeline import Timeline
from autobayes.parsing.labels import UNKNOWN, Codes
from autobayes.plugin import Component
from autobayes.settings import Settings
from autobayes.tasks.metric import Labels
from autobayes.tasks.task import Task

_CHECKED_CELLS = 2**24
_OF_DECISIONS = {"chosen_positive", "threshold"}
"""Fields of a task that change no model."""


class Embedding(Settings, frozen=True):
    """The pretrained front end that a search of images has settled on."""

    name: str
    front_end: Component
    can_tune: bool = False
    """Whether there is time to train its last blocks."""


@dataclass(frozen=True)
class Dataset:
    x: Array
    y: Labels
    """As the task has encoded them."""
    given: NDArray[Any]
    """The same labels in the user's own values, with any stand-in where one is unknown."""
    label: str
    task: Task
    nuisances: tuple[Nuisance, ...]
    schema: Schema
    parts: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """Each measurement node's places along the second axis of `x`. Empty when X is one node."""
    notes: tuple[str, ...] = ()
    timeline: Timeline | None = None
    folds: OwnFolds | None = None
    origin: dict[str, NDArray[Any]] = field(default_factory=dict)
    """Each row's number under "row", and whatever else says where it came from, such as its file."""
    backbone: Embedding | None = None
    most_rows: int | None = None
    """That the budget allowed, if the data had more."""

    @cached_property
    def strata(self) -> Codes:
        """Each row's stratum of the label, or UNKNOWN."""
        return self.task.strata(self.y)

    @property
    def labelled(self) -> NDArray[np.bool_]:
        return np.asarray(self.strata != UNKNOWN)

    @cached_property
    def has_shared_label(self) -> bool:
        """Whether the label belongs to the group: groups have several rows, and no group's labels differ."""
        if not self.nuisances:
            return False
        known = self.labelled & (self.nuisances[0].codes != UNKNOWN)
        y, (_, first, place) = self.y[known], np.unique(self.nuisances[0].codes[known], True, True)
        return bool(len(y) >= 2 * len(first) and (y == y[first][place]).all())

    def take(self, rows: NDArray[np.int64]) -> "Dataset":
        nuisances = tuple(nuisance.take(rows) for nuisance in self.nuisances)
        some = replace(self, x=rows_of(self.x, rows), y=self.y[rows], given=self.given[rows], nuisances=nuisances)
        origin = {name: values[rows] for name, values in self.origin.items()}
        timeline, folds = self.timeline and self.timeline.take(rows), self.folds and self.folds.take(rows)
        return replace(some, timeline=timeline, folds=folds, origin=origin)

    def fingerprint(self) -> dict[str, Any]:
        """What a search must find unchanged in order to resume."""
        return {
            "label": self.label,
            "task": self.task.name(),
            "time": self.schema.time.name if self.schema.time else "no column",
            "nuisances": [f"{nuisance.name}:{nuisance.node_type}" for nuisance in self.nuisances],
            "measurements": {name: list(places) for name, places in self.parts.items()},
            "backbone": self.backbone.name if self.backbone else "none",
            "embedding": self.backbone and self.backbone.front_end.options,
            "most rows": self.most_rows,
            "data": self.checksum(
                (*self.task.model_dump(exclude=_OF_DECISIONS).values(), list(self.schema.places), self.schema.rate)
            ),
        }

    def checksum(self, description: object) -> str:
        digest = hashlib.sha256(repr(description).encode())
        is_large = isinstance(self.x, LazyArray) and not self.x.is_small
        for array in (
            *pieces_of(excerpt(self.x, _CHECKED_CELLS) if is_large else self.x),
            self.y,
            *(nuisance.codes for nuisance in self.nuisances),
        ):
            digest.update(np.ascontiguousarray(array).data)
        return f"{len(self.y)} rows with checksum {digest.hexdigest()[:16]}"
