"""The contract for a network that reads a measurement."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from torch import Tensor, nn

from autobayes.data.measurements import Modality
from autobayes.nets.layers import Block
from autobayes.plugin import Component, Plugin, Value
from autobayes.registry import Registry


class Encoder(Plugin, nn.Module, ABC):
    """Turns a standardised measurement into features, which every block that takes X then reads."""

    modalities: ClassVar[tuple[Modality, ...]] = ("table", "signal", "image")
    convolutional: ClassVar[bool] = False
    """Convolutions run best one network at a time, channels last, and in bfloat16 where there is hardware."""
    is_users_code: ClassVar[bool] = False
    """Such an encoder gets a signal as it is, with no front end, and detectors do not read its inner layers."""
    vectorises: ClassVar[bool] = True
    """Whether many networks with it can train as one, under `torch.vmap`."""
    prefers: ClassVar[Mapping[str, Value]] = {}
    """Defaults of other settings that suit this encoder, under their names in a search space."""

    larger: ClassVar[Sequence[tuple[float, Mapping[str, Value]]]] = ()
    """Options for ever larger networks, each after its rough cost in times the default's. Time decides among them."""

    width: int
    """The number of features. Set it in `__init__`."""

    def __init__(self, shape: tuple[int, ...], **options: Any) -> None:
        """`shape` is one row's: (features,), (channels, time) or (channels, height, width)."""
        super().__init__(**options)
        self.shape = shape

    @classmethod
    def for_rows(cls, shape: tuple[int, ...], strata: int, **options: Any) -> Self:
        """`strata` is the number of the label's."""
        return cls(shape, **options)

    @classmethod
    def title(cls, component: Component) -> str:
        """For the leaderboard."""
        return component.name

    @classmethod
    def trains_alone(cls) -> bool:
        return cls.convolutional or not cls.vectorises

    @classmethod
    def preferences(cls, shape: tuple[int, ...]) -> Mapping[str, Value]:
        """`prefers`, for rows of this shape."""
        return cls.prefers

    @abstractmethod
    def forward(self, x: Tensor) -> Tensor:
        """(rows, *shape) to (rows, width)."""

    def decoder(self, inputs: int, hidden: int) -> nn.Module:
        """A matching network from (rows, inputs) back to (rows, *shape)."""
        return nn.Sequential(Block(inputs, [hidden], math.prod(self.shape)), nn.Unflatten(1, self.shape))


class FixedEncoder(Encoder):
    """A feature map that is fitted at once and never trained. It makes the `linear` learner a kernel machine."""

    def __init__(self, shape: tuple[int, ...], n_classes: int, **options: Any) -> None:
        """Where the label is a number, its quantile bins stand in for classes."""
        super().__init__(shape, **options)
        self.n_classes = n_classes

    @classmethod
    def for_rows(cls, shape: tuple[int, ...], strata: int, **options: Any) -> Self:
        return cls(shape, strata, **options)

    def fit(self, x: Tensor, y: Tensor, seed: int) -> None:
        """Fill buffers from a fold's scaled rows and their classes. Their shapes must not vary by fold."""


ENCODERS: Registry[Encoder] = Registry("encoder", Encoder)
register_encoder = ENCODERS.register


def is_fixed(name: str) -> bool:
    return issubclass(ENCODERS.get(name), FixedEncoder)
