"""The contract for a network that reads a measurement."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from torch import Tensor, nn

from autobayes.data.measurements import Modality
from autobayes.nets.layers import Block
from autobayes.plugin import Plugin, Value
from autobayes.registry import Registry


class Encoder(Plugin, nn.Module, ABC):
    """Turns a standardised measurement into features, which every block that takes X then reads."""

    modalities: ClassVar[tuple[Modality, ...]] = ("table", "signal", "image")
    convolutional: ClassVar[bool] = False
    """Convolutions run best one network at a time, channels last, and in bfloat16 where there is hardware."""
    continuous: ClassVar[bool] = True
    """One that is not reads only standardised tables: rounding in any earlier step could change its answer."""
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
    """An encoder that is fitted at once and never trained. It serves model A, whose last layer is then solved."""

    gives_logits: ClassVar[bool] = False
    """Whether its features are the answer already, one for each class, so that no solver is needed."""

    def __init__(self, shape: tuple[int, ...], n_classes: int, **options: Any) -> None:
        super().__init__(shape, **options)
        self.n_classes = n_classes

    def fit(self, x: Tensor, y: Tensor, seed: int) -> None:
        """Fill buffers from a fold's scaled rows. Their shapes must not vary by fold."""


ENCODERS: Registry[Encoder] = Registry("encoder", Encoder)
register_encoder = ENCODERS.register
