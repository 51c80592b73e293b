"""What a run keeps of groups: the graphs, what the training groups taught, and the state of one new group."""

import torch
from pydantic import BaseModel
from torch import Tensor

from autobayes.graphs.plates import Ensemble, GroupBlueprint
from autobayes.groups.gate import Gate
from autobayes.groups.projection import Projection
from autobayes.groups.recording import Recording
from autobayes.groups.rows import Summaries
from autobayes.tensors.state import Saved, State

Posteriors = dict[str, State]
"""By the node's name."""


class TimePlan(BaseModel, frozen=True):
    """The lags that are used."""

    style: str | None = None
    """The node that follows the rows."""
    memory: float = 1.0
    """The share of its sums that it keeps at each update. Under 1, the style drifts."""
    chain: tuple[float, ...] | None = None
    """The setting of the task's chain, if labels last."""


class GroupSpec(BaseModel, frozen=True):
    blueprints: tuple[GroupBlueprint, ...] = (GroupBlueprint(),)
    trial: int | None = None
    """The member whose features the group nodes read."""
    smoothing: TimePlan = TimePlan()
    streaming: TimePlan = TimePlan()


class GroupPrior(Saved, frozen=True):
    projection: Projection | None = None
    nodes: dict[str, State] = {}
    gate: Gate | None = None
    chain: Tensor | None = None

    def projected(self, features: Tensor | None, rows: int) -> Tensor:
        """Zeros, where no node reads any features."""
        return torch.zeros(rows, 1) if features is None or self.projection is None else self.projection(features)


class GroupState(Saved, frozen=True):
    """All that is kept of one group's rows."""

    weights: dict[int, float] = {0: 1.0}
    """Of the graphs that count, by their places among the blueprints."""
    summaries: dict[Ensemble, Summaries] = {}
    posteriors: dict[int, Posteriors] = {}
    recording: Recording | None = None
    labelled: Tensor | None = None
    """The digests of the rows whose labels were given. Evaluation leaves those rows out."""

    @property
    def is_rowwise(self) -> bool:
        return list(self.weights) == [0]
