"""Logistic regression on the members' log probabilities."""

from typing import Any

import torch
from torch import Tensor, nn

from autobayes import MetaLearner

from ..minimising import minimiser

_MOST_MEMBERS = 10
_PULL, _STEPS = 0.01, 15


class Logistic(MetaLearner):
    """A positive weight for each member and class, and a bias, all pulled towards the geometric mean.

    Under grouped folds a member can be reliably wrong, because holding out a class's groups makes that
    class rarer in training. A negative weight would turn this artefact into a score.
    """

    priority = 2

    def __init__(self, n_members: int, n_classes: int, **options: Any) -> None:
        super().__init__(n_members, n_classes, **options)
        self.used = min(n_members, _MOST_MEMBERS)
        self.member = nn.Parameter(torch.zeros(self.used, 1))
        self.member_class = nn.Parameter(torch.zeros(self.used, n_classes))
        self.bias = nn.Parameter(torch.zeros(n_classes))

    def _weights(self) -> Tensor:
        return (self.member + self.member_class).exp() / self.used

    def fit(self, posteriors: Tensor, labels: Tensor) -> None:
        logs = posteriors[:, : self.used].log()

        def parts(table: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            return table[:-1, :1], table[:-1, 1:], table[-1, 1:]

        def loss(table: Tensor) -> Tensor:
            member, member_class, bias = parts(table)
            logits = (logs * (member + member_class).exp()).mean(1) + bias
            penalty = member.square().mean() + member_class.square().sum() + bias.square().sum()
            return nn.functional.cross_entropy(logits, labels) + _PULL * penalty

        self.member.data, self.member_class.data, self.bias.data = (
            each.clone() for each in parts(minimiser(loss, (self.used + 1, self.n_classes + 1), _STEPS))
        )

    def forward(self, posteriors: Tensor) -> Tensor:
        return (posteriors[:, : self.used].log() * self._weights()).sum(1) + self.bias

    def importances(self) -> Tensor:
        return nn.functional.pad(self._weights().detach().mean(1), (0, self.n_members - self.used))
