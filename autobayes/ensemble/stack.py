"""The contract for a meta-learner, and the calibrated stack that is built on one."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from autobayes.parsing.labels import Codes
from autobayes.plugin import Plugin
from autobayes.registry import Registry
from autobayes.tasks.metric import Labels, Metric
from autobayes.tasks.objective import Objective
from autobayes.tasks.task import Task


class MetaLearner(Plugin, nn.Module, ABC):
    """Combines posteriors of shape (rows, members, classes), in which the best member comes first.

    Give a simpler learner a higher priority: a lower one must beat it clearly to be chosen. One that serves another
    task gets that task's predictions and encoded labels, and gives the combined prediction in place of logits.
    """

    tasks: ClassVar[tuple[str, ...] | None] = ("classification",)
    task: Task
    """Set before `fit` or `forward` is called."""
    metric: Metric | None = None
    """What the search aims at. It is set before `fit`."""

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
    """A meta-learner, and the task's calibration."""

    def __init__(self, task: Task, learner: str, n_members: int) -> None:
        super().__init__()
        self.learner = META_LEARNERS.get(learner)(n_members, task.head.width)
        self.learner.task, self.calibration = task, task.calibration_type(task.head.width)

    def fit(self, predictions: Tensor, y: Labels, unit: Codes, objective: Objective) -> None:
        admitted, self.learner.metric = self.calibration.admitted(predictions), objective.metric
        self.learner.fit(admitted, torch.from_numpy(y))
        with torch.no_grad():
            self.eval().calibration.fit(self.learner(admitted), y, unit, objective)

    @torch.no_grad()
    def forward(self, predictions: Tensor) -> Tensor:
        """(rows, members, columns) to (rows, columns)."""
        combined: Tensor = self.calibration(self.learner(self.calibration.admitted(predictions)))
        return combined
