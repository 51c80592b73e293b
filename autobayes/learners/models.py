"""What a learner has fitted: one fold's member, and the models of all the folds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from autobayes.data.rows import Batch
from autobayes.features.scalers import Scaler
from autobayes.learners.taps import Tap
from autobayes.tasks.head import Head
from autobayes.tasks.task import Task
from autobayes.tensors.state import State
from autobayes.training.probe import Leakage

_CELLS_AT_ONCE = 2**18


class Logits(NamedTuple):
    """A member's answer before its last step."""

    of_rows: Callable[[Tensor], Tensor]
    to_prediction: Callable[[Tensor], Tensor]
    width: int


class Member(ABC):
    """One fold's fitted model. `state` is all that is saved of it."""

    def __init__(self, state: State) -> None:
        self.state = state

    @abstractmethod
    def predict(self, x: Tensor) -> Tensor:
        """(rows, columns) as the task has them, such as class probabilities, without regard to the other rows.

        If it is all tensor arithmetic, it can be exported.
        """

    def logits(self, task: Task) -> Logits:
        return Logits(lambda x: task.logits(self.predict(x)), task.calibration_type.unlink, task.head.width)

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

    def logits(self, task: Task) -> Logits:
        return Logits(self.parameters, self.head.predict, self.head.node.n_parameters)


class FoldModels(ABC):
    """One trial's models. Validation predicts with each fold's alone, and a saved ensemble with them all."""

    n_folds: int

    @abstractmethod
    def opinions(self, x: Tensor) -> Tensor:
        """(folds, models of a fold, rows, columns)."""

    @abstractmethod
    def fold(self, number: int) -> "FoldModels": ...

    @abstractmethod
    def tap(self, fold: int, task: Task) -> Tap:
        """On that fold's first model."""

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

    def tap(self, fold: int, task: Task) -> Tap:
        return _MemberTap(self.fold(fold), task)

    def features(self, x: Tensor) -> Tensor:
        return self.read(x).flatten(1)

    @property
    def size(self) -> int:
        return self.members[0].size


class _MemberTap(Tap):
    """Of any member, its input and its answer can be read."""

    def __init__(self, models: MemberFolds, task: Task) -> None:
        self.read, self.scaler = models.read, models.scalers[0]
        self.logits, self.predict, width = models.members[0].logits(task)
        self.weight, self.bias = torch.eye(width), torch.zeros(width)

    def layers(self, x: Tensor) -> list[Tensor]:
        return [self.logits(self.read(x)).float() if len(x) else torch.empty(0, len(self.bias)), self.input_layer(x)]
