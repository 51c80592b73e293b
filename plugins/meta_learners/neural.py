"""Neural meta-learners, which decide for each row how far to trust each member."""

import math
from abc import abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from autobayes import MetaLearner
from autobayes.training.adam import AdamSteps

_MOST_MEMBERS = 8
_WIDTH = 32
_STEPS, _BATCH, _RATE = 60, 128, 0.01


class _Gated(MetaLearner):
    """Pools log probabilities with positive weights that depend on the row, starting from equal ones.

    A free network could learn to invert its members, which grouped folds would reward: see `Logistic`.
    """

    def __init__(self, n_members: int, n_classes: int, **options: Any) -> None:
        super().__init__(n_members, n_classes, **options)
        self.used = min(n_members, _MOST_MEMBERS)
        self.gate = nn.Parameter(torch.zeros(self.used, _WIDTH))
        self.bias = nn.Parameter(torch.zeros(self.used))

    @abstractmethod
    def summarise(self, posteriors: Tensor) -> Tensor:
        """(rows, members, classes) to (rows, members or 1, _WIDTH)."""

    def forward(self, posteriors: Tensor) -> Tensor:
        posteriors = posteriors[:, : self.used]
        trust = 3 * torch.sigmoid((self.summarise(posteriors) * self.gate).sum(-1) + self.bias)
        return (trust[..., None] * posteriors.log()).mean(1)

    def fit(self, posteriors: Tensor, labels: Tensor) -> None:
        def closure() -> None:
            rows = torch.randint(len(labels), (_BATCH,))
            nn.functional.cross_entropy(self(posteriors[rows]), labels[rows]).backward()

        optimizer = AdamSteps(self.parameters(), _RATE, decay=0.1)
        for step in range(_STEPS):
            optimizer.param_groups[0]["lr"] = _RATE * (1 + math.cos(math.pi * step / _STEPS)) / 2
            optimizer.step(closure)

    def importances(self) -> Tensor:
        return (torch.arange(self.n_members) < self.used).float()


class MLP(_Gated):
    """One hidden layer over all the members' probabilities."""

    priority = 1

    def __init__(self, n_members: int, n_classes: int, **options: Any) -> None:
        super().__init__(n_members, n_classes, **options)
        self.hidden = nn.Linear(self.used * n_classes, _WIDTH)

    def summarise(self, posteriors: Tensor) -> Tensor:
        return torch.relu(self.hidden(posteriors.flatten(1)))[:, None]


class Transformer(_Gated):
    """One layer of self-attention, with each member as a token."""

    def __init__(self, n_members: int, n_classes: int, **options: Any) -> None:
        super().__init__(n_members, n_classes, **options)
        self.embed = nn.Linear(n_classes, _WIDTH)
        self.identity = nn.Parameter(0.1 * torch.randn(self.used, _WIDTH))
        self.layer = nn.TransformerEncoderLayer(_WIDTH, 2, _WIDTH, dropout=0, batch_first=True, norm_first=True)

    def summarise(self, posteriors: Tensor) -> Tensor:
        tokens: Tensor = self.layer(self.embed(posteriors) + self.identity)
        return tokens
