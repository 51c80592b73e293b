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
from autobayes.evaluation.results import Summary
from autobayes.groups.model import Refiner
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
    refiner: Refiner | None
    group_folds: tuple[int, ...]
    """For each training group, the fold that never saw it, or -1."""
    summary: Summary
    has_refits: bool = False
    """Whether the models that predict also trained on rows of unknown group."""

    def targets(self, adapt_by: str | None = None) -> list[str]:
        return [self.label, *self.nuisances, *([adapt_by] if adapt_by else [])]

    def conformed(self, samples: Samples, adapt_by: str | None = None) -> Samples:
        return conform(samples, self.inputs, self.targets(adapt_by), self.task.words)

    def labels_of(self, samples: Samples) -> tuple[Labels, NDArray[np.bool_]]:
        """The encoded labels, and which are known. None is, if the samples lack the column."""
        if not find_column(self.label, samples.names):
            samples = replace(samples, columns=samples.columns | {self.label: np.full(len(samples.x), np.nan)})
        y = self.task.encode(samples.labels(self.label))
        return y, self.task.strata(y) != UNKNOWN
