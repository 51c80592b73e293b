"""The contracts for the fixed steps before a network: front ends, and adapters to one group."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal

from torch import Tensor

from autobayes.data.measurements import Modality
from autobayes.plugin import Plugin
from autobayes.registry import Registry


class FrontEnd(Plugin, ABC):
    """A fixed function from a row to features. It learns nothing, so it is computed once for all trials."""

    modalities: ClassVar[tuple[Modality, ...]] = ("signal",)

    def __init__(self, rate: float | None, **options: Any) -> None:
        """`rate` is the sampling rate in hertz, if it is known."""
        super().__init__(**options)
        self.rate = rate

    @classmethod
    def suits(cls, shape: tuple[int, ...]) -> bool:
        """Whether it is worth trying on rows of this shape."""
        return True

    @abstractmethod
    def __call__(self, x: Tensor) -> Tensor:
        """Finite rows in the user's units, to (rows, features). A feature that is not finite counts as missing."""


class Adapter(Plugin, ABC):
    """Infers a group's nuisance from its unlabelled rows, and corrects that group's rows for it."""

    modalities: ClassVar[tuple[Modality, ...]] = ("table", "signal", "image")
    """Of what it reads, which after a front end is a table."""
    stage: ClassVar[Literal["alignment", "adapter"]] = "adapter"
    """An alignment comes before the front ends, and an adapter after them."""

    @abstractmethod
    def summarise(self, x: Tensor) -> Tensor:
        """All that is kept of one group's rows."""

    @abstractmethod
    def apply(self, x: Tensor, summary: Tensor) -> Tensor:
        """Correct each row by the summary of its group, without regard to the other rows."""


FRONT_ENDS: Registry[FrontEnd] = Registry("front_end", FrontEnd)
ADAPTERS: Registry[Adapter] = Registry("adapter", Adapter)
register_front_end = FRONT_ENDS.register
register_adapter = ADAPTERS.register
