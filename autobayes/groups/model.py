"""Condition on some rows of a group, then predict any of its rows. Validation and serving both come this way."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import torch
from pydantic import BaseModel
from torch import Tensor

from autobayes.features.preprocessing import GroupSummary
from autobayes.groups.trust import FEWEST_ROWS, fit_trust, trust
from autobayes.parsing.labels import Codes
from autobayes.tasks.metric import Labels, Predictions
from autobayes.tasks.task import Task
from autobayes.tensors.state import Saved, State


@dataclass(frozen=True)
class Answers:
    """What the ensembles make of some rows of one group. Each is computed only if it is needed."""

    rowwise: Callable[[], Tensor]
    """(folds, rows, columns)."""
    adapted: Callable[[], Tensor]
    """The same, with every member conditioned on the group."""
    features: Callable[[], Tensor]
    """Of the refiner's member."""
    summaries: dict[int, GroupSummary] = field(default_factory=dict)
    """What the members were conditioned on. In validation they were so in their trials, whose answers are stored."""

    @classmethod
    def in_stretches(cls, stretches: Callable[[], Iterable["Answers"]]) -> "Answers":
        """Of many rows, which are answered a stretch at a time."""
        return cls(
            lambda: torch.cat([each.rowwise() for each in stretches()], 1),
            lambda: torch.cat([each.adapted() for each in stretches()], 1),
            lambda: torch.cat([each.features() for each in stretches()]),
            next(iter(stretches())).summaries,
        )


class GroupPrior(Saved, frozen=True):
    """What the training groups taught."""

    trust: Tensor | None = None
    """Without these coefficients, any support is trusted fully."""
    mix: Tensor | None = None


class GroupState(Saved, frozen=True):
    """All that is kept of one group's rows."""

    trust: float = 0.0
    """The adapted ensemble's share of each prediction."""
    summaries: dict[int, GroupSummary] = {}
    """Each member's, by its trial."""
    refinement: State | None = None


class Refiner(BaseModel, frozen=True):
    trial: int
    """The member in whose features a group's rows are refined."""
    balance: float


@dataclass(frozen=True)
class GroupModel:
    task: Task
    refiner: Refiner | None
    prior: GroupPrior

    @classmethod
    def fit(cls, task: Task, refiner: Refiner | None, y: Labels) -> "GroupModel":
        mix = task.refining.usual_mix(y, task.size) if task.refining and refiner else None
        return cls(task, refiner, GroupPrior(mix=mix))

    def wary(self, p: Predictions, y: Labels, groups: Codes) -> "GroupModel":
        """One that has learned, from held-out groups' row-wise predictions, which supports to trust."""
        return replace(self, prior=GroupPrior(trust=fit_trust(self.task, p, y, groups), mix=self.prior.mix))

    def condition(self, support: Answers) -> GroupState:
        share = 1.0 if self.prior.trust is None else trust(self.task, self.prior.trust, support.rowwise())
        state = GroupState(trust=share, summaries=support.summaries)
        if not (share and self.refiner) or len(p := support.adapted().mean(0)) < FEWEST_ROWS:
            return state
        assert self.task.refining and self.prior.mix is not None
        refinement = self.task.refining.fit(support.features(), p, self.prior.mix, self.refiner.balance)
        return state.model_copy(update={"refinement": refinement})

    def predict(self, rows: Answers, state: GroupState) -> Tensor:
        """(rows, columns). Given the state, each row is predicted on its own."""
        if not state.trust:
            return rows.rowwise().mean(0)
        adapted = rows.adapted().mean(0)
        if self.task.refining and state.refinement:
            adapted = self.task.refining.apply(rows.features(), adapted, state.refinement)
        return rows.rowwise().mean(0).lerp(adapted, state.trust)
