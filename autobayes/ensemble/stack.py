"""The contract for a meta-learner, and the calibrated stack that is built on one."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from autobayes.nets.layers import probabilities_of
from autobayes.plugin import Plugin
from autobayes.registry import Registry

FLOOR = 1e-6
"""No member's probability reaches a meta-learner below this, so logarithms are safe."""


class MetaLearner(Plugin, nn.Module, ABC):
    """Combines posteriors of shape (rows, members, classes), in which the best member comes first.

    Give a simpler learner a higher priority: a lower one must beat it clearly to be chosen.
    """

    def __init__(self, n_members: int, n_classes: int, **options: Any) -> None:
        super().__init__(**options)
        self.n_members, self.n_classes = n_members, n_classes

    @abstractmethod
    def fit(self, posteriors: Tensor, labels: Tensor) -> None:
        """Learn from out-of-fold posteriors. Keep the result in parameters or buffers, which are saved."""

    @abstractmethod
    def forward(self, posteriors: Tensor) -> Tensor:
        """(rows, classes) logits."""

    def importances(self) -> Tensor:
        """How much each member counts. One at zero is never read, so it is not shipped."""
        return torch.ones(self.n_members)


META_LEARNERS: Registry[MetaLearner] = Registry("meta_learner", MetaLearner)
register_meta_learner = META_LEARNERS.register


class Stack(nn.Module):
    """A meta-learner, a temperature, and the shift of the class prior that the metric calls for."""

    temperature: Tensor
    shift: Tensor

    def __init__(self, learner: str, n_members: int, n_classes: int) -> None:
        super().__init__()
        self.learner = META_LEARNERS.get(learner)(n_members, n_classes)
        self.register_buffer("temperature", torch.ones(()))
        self.register_buffer("shift", torch.zeros(n_classes))

    @torch.no_grad()
    def forward(self, posteriors: Tensor) -> Tensor:
        logits: Tensor = self.learner(posteriors.clamp(min=FLOOR))
        return probabilities_of(logits / self.temperature + self.shift).contiguous()
