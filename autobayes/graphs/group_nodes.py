"""The contract for a variable that has one value for each group."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

from torch import Tensor

from autobayes.plugin import Plugin
from autobayes.registry import Registry
from autobayes.tensors.state import State

if TYPE_CHECKING:
    from autobayes.tasks.task import Task


class TrainingGroups(NamedTuple):
    """Labelled rows of many groups. Those of one group are adjacent, and in recorded order."""

    z: Tensor
    """(rows, features), which vary about as a standard normal does within one class of one group."""
    prediction: Tensor
    """(rows, columns), from models that never saw the row's group."""
    label: Tensor
    """(rows, width): a class as an indicator, or a standardised number."""
    group: Tensor
    """(rows,), counted from 0."""


class Support(NamedTuple):
    """The rows that were given of several groups, each padded to the same number."""

    z: Tensor
    """(groups, rows, features)."""
    logits: Tensor
    """(groups, rows, columns), before this node has its say. For a number, they are the prediction itself."""
    label: Tensor
    """(groups, rows, width): the label where it is given, and otherwise what is believed of it so far."""
    weight: Tensor
    """(groups, rows, 1): 0 for padding, and otherwise 1."""
    given: Tensor
    """(groups, rows, 1): 1 where the label is given."""


class GroupNode(Plugin, ABC):
    """Inferred from some rows of a group, it then has a say in the label of any row of that group.

    `condition` and `update` alternate until the labels and the node agree, which is variational EM.
    """

    child: ClassVar[Literal["X", "Y"]]
    """A style points to the measurements, and a class mix or a baseline to the label."""
    finding: ClassVar[str]
    """What it means if the node matters, as in "the groups differ in style"."""
    extends: ClassVar[str | None] = None
    """A node that is a special case of this one."""
    needs_labels: ClassVar[bool] = False
    fewest_groups: ClassVar[int] = 1
    """With fewer in training, it is not tried."""
    is_class_mix: ClassVar[bool] = False
    """Whether resampling a group's rows to the usual classes undoes it."""
    set_encoder: ClassVar[str | None] = None
    """A plugin that infers this node in one pass."""

    def __init__(self, task: "Task") -> None:
        super().__init__()
        self.task = task

    @abstractmethod
    def fit(self, rows: TrainingGroups) -> State:
        """The prior."""

    @abstractmethod
    def condition(self, prior: State, support: Support) -> State:
        """The posterior, whose tensors have the groups along their first axis."""

    @abstractmethod
    def update(self, posterior: State, z: Tensor, logits: Tensor) -> Tensor:
        """New (groups, rows, columns) logits, each without regard to the other rows. It is traced for export."""


class ConjugateNode(GroupNode):
    """One that needs only sums over the rows, and so can follow a stream in constant memory."""

    @abstractmethod
    def statistics(self, support: Support) -> State:
        """Sums over each group's rows."""

    @abstractmethod
    def posterior(self, prior: State, statistics: State) -> State: ...

    def condition(self, prior: State, support: Support) -> State:
        return self.posterior(prior, self.statistics(support))


GROUP_NODES: Registry[GroupNode] = Registry("group_node", GroupNode)
