"""The contract for letting a group's own rows correct an ensemble's answers."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor

from autobayes.tasks.metric import Labels
from autobayes.tensors.state import State


class Refining(ABC):
    balances: ClassVar[tuple[float, ...]]
    """Validation chooses among these: how far a group's mix of labels is pulled towards the usual one."""

    @abstractmethod
    def usual_mix(self, y: Labels, size: int) -> Tensor:
        """Of training labels, whose node has this size."""

    @abstractmethod
    def fit(self, features: Tensor, p: Tensor, mix: Tensor, balance: float) -> State:
        """From the features and predictions of one group's unlabelled rows."""

    @abstractmethod
    def apply(self, features: Tensor, p: Tensor, refinement: State) -> Tensor:
        """To any rows of that group, each on its own."""
