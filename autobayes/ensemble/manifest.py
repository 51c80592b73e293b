"""What a saved predictor says of itself."""

import os
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from autobayes.data.schema import Schema
from autobayes.ensemble.results import Summary
from autobayes.nets.spec import NetworkSpec
from autobayes.plugin import Value
from autobayes.training.views import View

Use = Literal["rowwise", "adapted"]


class Member(BaseModel, frozen=True):
    network: NetworkSpec
    view: View


class Lineup(BaseModel, frozen=True):
    learner: str
    slots: tuple[int | None, ...]
    """The trial behind each of the stack's inputs, or None where the stack does not read it."""


class Source(BaseModel, frozen=True):
    """Where the training rows came from, if they were not given in memory."""

    dataset: str | None = None
    file: str | None = None
    """Relative to the run folder."""
    stamp: tuple[int, int] | None = None
    """The file's size and time of change."""

    @classmethod
    def of_file(cls, path: Path, run: Path) -> "Source":
        stamp = (path.stat().st_size, int(path.stat().st_mtime)) if path.exists() else None
        return cls(file=os.path.relpath(path.resolve(), run.resolve()), stamp=stamp)


class Guard(BaseModel, frozen=True):
    """The run's own detector, and the member whose activations every detector reads."""

    detector: str
    trial: int
    threshold: float


class Refiner(BaseModel, frozen=True):
    trial: int
    """The member in whose encoded measurements a group's clusters are sought."""
    balance: float


class Manifest(BaseModel, frozen=True):
    inputs: Schema
    label: str
    classes: tuple[Value, ...]
    nuisances: tuple[str, ...]
    training_groups: tuple[str, ...]
    source: Source
    n_folds: int
    members: dict[int, Member]
    ensembles: dict[Use, Lineup]
    guard: Guard
    refiner: Refiner | None
    group_folds: tuple[int, ...]
    """For each training group, the fold that never saw it, or -1."""
    summary: Summary
    trust: float | None = None
    """Once adapted to a group: the adapted ensemble's share of each prediction."""
