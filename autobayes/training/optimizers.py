"""The contract for an optimiser."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from autobayes.plugin import Plugin
from autobayes.registry import Registry
from autobayes.training.population import Population


@dataclass
class Session:
    """What an optimiser may know of the training that it drives."""

    population: Population
    rows: Tensor
    """How many labelled rows each member trains on."""
    generator: torch.Generator
    progress: float = 0.0
    """From 0 to 1, kept up to date."""


class Stepper(Protocol):
    """As much of a torch optimiser as the trainer uses. Making a real one imports torch's compiler, for a second."""

    @property
    def param_groups(self) -> list[dict[str, Any]]: ...

    def step(self, closure: Any) -> Any: ...


class Optimizer(Plugin, ABC):
    session: Session
    """Set before `build` is called."""

    @abstractmethod
    def build(self, parameters: Sequence[Tensor]) -> Stepper:
        """A torch optimiser, or the like. The trainer calls `step(closure)`, and schedules each group's "lr".

        The tensors may stack a whole population, and no member may affect another: treat every element on its
        own, or take norms member by member through `session.population.by_member`.
        """

    def posterior(self) -> Sequence[Tensor] | None:
        """After training, each parameter's standard deviations. They are saved, and predictions average over them."""
        return None


OPTIMIZERS: Registry[Optimizer] = Registry("optimizer", Optimizer)
register_optimizer = OPTIMIZERS.register
