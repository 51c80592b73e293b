"""What a saved predictor says of itself."""

from typing import Literal

from pydantic import BaseModel

from autobayes.data.schema import Schema
from autobayes.data.source import Source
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


class Guard(BaseModel, frozen=True):
    """The run's own detector, and the member whose activations every detector reads."""

    detector: str
    trial: int
    threshold: float
    folds: tuple[int, ...]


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
    group_aliases: dict[str, str] = {}
    """The training group that each further id was merged into."""
    ids_as_written: bool = False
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
