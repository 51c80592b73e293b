"""Rows of one group, and what the ensembles make of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from autobayes.features.cache import FeatureCache
from autobayes.features.preprocessing import NO_GROUP, GroupSummary
from autobayes.graphs.plates import Ensemble
from autobayes.learners.learner import FittedTrial

Summaries = dict[int, GroupSummary]
"""Each member's, by its trial."""


@dataclass(frozen=True)
class Stacked:
    """Members, and the stack that combines each fold's."""

    members: Mapping[int, FittedTrial]
    slots: Sequence[int | None]
    """The trial behind each of the stack's inputs, or None where the stack does not read it."""
    stack: Callable[[Tensor], Tensor]

    @property
    def trials(self) -> list[int]:
        return [trial for trial in self.slots if trial is not None]

    def condition(self, support: FeatureCache) -> Summaries:
        return {trial: self.members[trial].condition(support) for trial in self.trials}

    def predict(self, rows: FeatureCache, summaries: Summaries) -> Tensor:
        """(folds, rows, columns)."""
        known = {trial: self.members[trial].predict(rows, summaries.get(trial, NO_GROUP)) for trial in self.trials}
        return stacked(known, self.slots, self.stack)

    def fold(self, number: int) -> "Stacked":
        return Stacked({trial: self.members[trial].fold(number) for trial in self.trials}, self.slots, self.stack)


def stacked(known: Mapping[int, Tensor], slots: Sequence[int | None], stack: Callable[[Tensor], Tensor]) -> Tensor:
    """From the (folds, rows, columns) predictions of the trials that the stack reads."""
    like = next(iter(known.values()))
    unread = torch.full_like(like, 1 / like.shape[-1])
    inputs = torch.stack([unread if trial is None else known[trial] for trial in slots], 2)
    return torch.unflatten(stack(inputs.flatten(0, 1)), 0, (like.shape[0], -1))


class GroupRows(NamedTuple):
    cache: FeatureCache
    rowwise: Tensor
    """(folds, rows, columns)."""
    z: Tensor
    """Their projected features."""

    def take(self, places: Tensor) -> "GroupRows":
        return GroupRows(self.cache.part(places), self.rowwise[:, places], self.z[places])


class Evidence(NamedTuple):
    """Of several groups at once, which lie along the first axis of each tensor."""

    z: Tensor
    answers: dict[Ensemble, Tensor]

    @classmethod
    def of_all(cls, each: Sequence["Evidence"]) -> "Evidence":
        answers = {name: padded([one.answers[name] for one in each]) for name in each[0].answers}
        return cls(padded([one.z for one in each]), answers)

    def take(self, rows: Tensor) -> "Evidence":
        return Evidence(self.z[:, rows], {name: p[:, rows] for name, p in self.answers.items()})


class GivenLabels(NamedTuple):
    """Of the support of several groups, with the shapes that `Support` has."""

    label: Tensor
    weight: Tensor
    given: Tensor

    @classmethod
    def of(cls, embedded: Tensor, given: Tensor) -> "GivenLabels":
        """For one group, from (rows, width) labels and which of them are known."""
        known = given[None, :, None]
        return cls(torch.where(known, embedded, 0).float(), torch.ones(known.shape), known.float())

    @classmethod
    def none(cls, like: Tensor) -> "GivenLabels":
        return cls.of(like, torch.zeros(len(like), dtype=torch.bool))

    @classmethod
    def of_all(cls, each: Sequence["GivenLabels"]) -> "GivenLabels":
        return cls(*map(padded, zip(*each, strict=True)))

    def over(self, beliefs: Tensor) -> Tensor:
        """Predictions, with the given labels in their place."""
        return beliefs.lerp(self.label, self.given)


def padded(each: Sequence[Tensor]) -> Tensor:
    """From (1, rows, ...) tensors."""
    return pad_sequence([one[0] for one in each], batch_first=True)
