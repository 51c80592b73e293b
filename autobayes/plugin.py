"""What every plugin shares: declared hyperparameters, and the options chosen for them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from autobayes.tasks.task import Task

Value = bool | int | float | str


@dataclass(frozen=True, init=False)
class Choice:
    """One of several values. The first is the default."""

    values: tuple[Value, ...]

    def __init__(self, *values: Value) -> None:
        object.__setattr__(self, "values", values)

    @property
    def default(self) -> Value:
        return self.values[0]

    def __contains__(self, value: Value) -> bool:
        return value in self.values

    def __str__(self) -> str:
        return " | ".join(map(str, self.values))


class Text(Choice):
    """Any text, such as a path. It is never searched: a space sets it."""

    def __contains__(self, value: Value) -> bool:
        return isinstance(value, str)


@dataclass(frozen=True)
class Range:
    """A number between two bounds, both included. It is whole when both bounds are ints."""

    low: float
    high: float
    default: float
    log: bool = False

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    def __contains__(self, value: Value) -> bool:
        return not isinstance(value, str) and self.low <= value <= self.high

    def __str__(self) -> str:
        return f"{self.default:g} in [{self.low:g}, {self.high:g}]"


Hyperparameter = Choice | Range
Hyperparameters = Mapping[str, Hyperparameter]


class Plugin:
    """The base of every kind of plugin. The search draws `options` from `hyperparameters`."""

    hyperparameters: ClassVar[Hyperparameters] = {}
    priority: ClassVar[int] = 0
    """Among the plugins of a kind that suit the data, the highest is the default."""
    on_request: ClassVar[bool] = False
    """Whether it is so costly that it is used only where a search space names it."""

    tasks: ClassVar[tuple[str, ...] | None] = None
    """The tasks that it serves, with their subclasses. None stands for all."""

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self.options: dict[str, Any] = {name: h.default for name, h in self.hyperparameters.items()} | options

    @classmethod
    def serves(cls, task: "type[Task]") -> bool:
        return cls.tasks is None or any(map(task.is_kind_of, cls.tasks))


@dataclass(frozen=True)
class Component:
    """A plugin's name with its options: all that a run folder says of it."""

    name: str
    options: dict[str, Value] = field(default_factory=dict)
