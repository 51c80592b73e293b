"""What a saved predictor says of itself."""

from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from autobayes.data.conforming import conform
from autobayes.data.samples import Samples
from autobayes.data.schema import Schema
from autobayes.data.source import Source
from autobayes.data.timeline import has_time, sorted_samples
from autobayes.evaluation.results import Importance, Provenance, Summary
from autobayes.groups.saved import GroupSpec, TimePlan
from autobayes.learners.learner import Recipe
from autobayes.ood.scorer import OODSpec
from autobayes.parsing.cells import find_column
from autobayes.parsing.labels import UNKNOWN
from autobayes.tasks.metric import Labels
from autobayes.tasks.task import SavedTask

Use = Literal["rowwise", "adapted"]


class Lineup(BaseModel, frozen=True):
    learner: str
    slots: tuple[int | None, ...]
    """The trial behind each of the stack's inputs, or None where the stack does not read it."""


class Manifest(BaseModel, frozen=True):
    inputs: Schema
    label: str
    task: SavedTask
    nuisances: tuple[str, ...]
    training_groups: tuple[str, ...]
    group_aliases: dict[str, str] = {}
    """The training group that each further id was merged into."""
    ids_as_written: bool = False
    source: Source
    n_folds: int
    members: dict[int, Recipe]
    ensembles: dict[Use, Lineup]
    ood: OODSpec
    groups: GroupSpec = GroupSpec()
    group_folds: tuple[int, ...]
    """For each training group, the fold that never saw it, or -1."""
    summary: Summary
    has_refits: bool = False
    """Whether the models that predict also trained on rows of unknown group."""
    provenance: Provenance | None = None
    importance: Importance | None = None
    """If it was quick to measure."""

    @property
    def adapts_without_labels(self) -> bool:
        adapted = self.summary.adapted
        return adapted is not None and (adapted.is_used or self.groups.smoothing != TimePlan())

    def targets(self, *by: str | None) -> list[str]:
        """`by` are further columns of groups, where they are given."""
        return [self.label, *self.nuisances, *filter(None, by)]

    def conformed(self, samples: Samples, *by: str | None) -> Samples:
        clock = self.inputs.time
        if clock and self.inputs.windowing and samples.x.ndim == 2 and has_time(samples, clock.name):
            samples = sorted_samples(samples, clock, [*self.nuisances[:1], *filter(None, by)])
        return conform(samples, self.inputs, self.targets(*by), self.task.words)

    def labels_of(self, samples: Samples) -> tuple[Labels, NDArray[np.bool_]]:
        """The encoded labels, and which are known. None is, if the samples lack the column."""
        if not find_column(self.label, samples.names):
            samples = replace(samples, columns=samples.columns | {self.label: np.full(len(samples.x), np.nan)})
        y = self.task.encode(samples.labels(self.label))
        return y, self.task.strata(y) != UNKNOWN
