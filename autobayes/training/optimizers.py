"""The contract for an optimiser."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch

from autobayes.plugin import Plugin
from autobayes.registry import Registry


class Optimizer(Plugin, ABC):
    @abstractmethod
    def build(self, parameters: Sequence[torch.Tensor]) -> torch.optim.Optimizer:
        """A torch optimiser. The trainer calls `step(closure)`, and schedules each group's "lr".

        The tensors may stack a whole population, so the update must treat every element on its own:
        a norm over a tensor would let one member affect another.
        """


OPTIMIZERS: Registry[Optimizer] = Registry("optimizer", Optimizer)
register_optimizer = OPTIMIZERS.register
