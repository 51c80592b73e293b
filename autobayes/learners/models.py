"""What a learner has fitted: one fold's member, and the models of all the folds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from autobayes.data.rows import Batch
from autobayes.features.scalers import Scaler
from autobayes.tasks.head import Head
from autobayes.tensors.state import State
from autobayes.training.probe import Leakage

_CELLS_AT_ONCE = 2**18


class Member(ABC):
    """One fold's fitted model. `state` is all that is saved of it."""

    def __init__(self, state: State) -> None:
        self.state = state

    @abstractmethod
    def predict(self, x: Tensor) -> Tensor:
        """(rows, columns) as the task has them, such as class probabilities, without regard to the other rows.

        If it is all tensor arithmetic, it can be exported.
        """

    @property
    def size(self) -> int:
        """Its weights, for the leaderboard."""
        return sum(tensor.numel() for tensor in self.state.values())


class ParametricMember(Member):
    """One that gives the parameters of the label's node, which detectors of unusual rows can then read."""

    def __init__(self, state: State, head: Head) -> None:
        super().__init__(state)
        self.head = head

    @abstractmethod
    def parameters(self, x: Tensor) -> Tensor: ...

    def predict(self, x: Tensor) -> Tensor:
        return self.head.predict(self.parameters(x))


class FoldModels(ABC):
    """One trial's models. Validation predicts with each fold's alone, and a saved ensemble with them all."""

    n_folds: int

    @abstractmethod
    def opinions(self, x: Tensor) -> Tensor:
        """(folds, models of a fold, rows, columns)."""

    @abstractmethod
    def fold(self, number: int) -> "FoldModels": ...

    @abstractmethod
    def features(self, x: Tensor) -> Tensor:
        """What the first fold's model makes of the measurements."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The weights in one model."""

    def predict(self, x: Tensor) -> Tensor:
        """(folds, rows, columns)."""
        opinions = self.opinions(x)
        return opinions[:, 0] if opinions.shape[1] == 1 else opinions.mean(1)

    def leakage(self, sample: Batch) -> tuple[Leakage, ...]:
        """How much of each nuisance the first fold's latents hold."""
        return ()


def in_pieces(function: Callable[[Tensor], Tensor], x: Tensor, cells: int, axis: int) -> Tensor:
    """In pieces that fit the processor's cache, where a row takes so many `cells`. The rows lie along `axis`."""
    size = max(32, _CELLS_AT_ONCE // cells)
    if torch.compiler.is_exporting() or len(x) <= size:
        return function(x)
    return torch.cat([function(rows) for rows in x.split(size)], axis)


class MemberFolds(FoldModels):
    """A member for each fold, behind that fold's scaler. They run on the CPU."""

    def __init__(self, members: Sequence[Member], scalers: Sequence[Scaler], cells: int, *, scaled: bool) -> None:
        """Members that are not `scaled` read the rows as they are. Detectors still need the scalers."""
        self.members, self.scalers, self.cells, self.scaled = members, scalers, cells, scaled
        self.n_folds = len(members)

    def read(self, x: Tensor, fold: int = 0) -> Tensor:
        rows: Tensor = self.scalers[fold](x.cpu()) if self.scaled else x.cpu()
        return rows

    def opinions(self, x: Tensor) -> Tensor:
        def of(rows: Tensor) -> Tensor:
            return torch.stack([member.predict(self.read(rows, i)).float() for i, member in enumerate(self.members)])

        return in_pieces(of, x, self.cells, 1)[:, None]

    def fold(self, number: int) -> "MemberFolds":
        return MemberFolds([self.members[number]], [self.scalers[number]], self.cells, scaled=self.scaled)

    def features(self, x: Tensor) -> Tensor:
        return self.read(x).flatten(1)

    @property
    def size(self) -> int:
        return self.members[0].size
