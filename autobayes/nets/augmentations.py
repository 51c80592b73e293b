"""The contract for a random change to training batches."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from autobayes.data.measurements import Modality
from autobayes.plugin import Plugin
from autobayes.registry import Registry


class Augmentation(Plugin, nn.Module, ABC):
    modalities: ClassVar[tuple[Modality, ...]] = ("table", "signal", "image")
    needs_groups: ClassVar[bool] = False
    """Whether it is pointless without a nuisance."""

    def __init__(self, shape: tuple[int, ...], **options: Any) -> None:
        super().__init__(**options)
        self.shape = shape

    def fit(self, x: Tensor, y: Tensor, groups: Tensor) -> None:
        """Fill buffers from a fold's standardised training rows. Their shapes must not vary by fold.

        `y` is each row's class or, where the label is a number, its quantile bin.
        """

    @abstractmethod
    def forward(self, x: Tensor, generator: torch.Generator) -> Tensor:
        """A changed copy of a standardised batch. All noise must come from `generator`."""

    def augment(self, x: Tensor, groups: Tensor, generator: torch.Generator) -> Tensor:
        """What training calls. Override it to read each row's group, which is -1 where it is unknown."""
        return self.forward(x, generator)

    @classmethod
    def uses_groups(cls) -> bool:
        """A network that is trained with it then does not count as the plain baseline."""
        return cls.needs_groups or cls.augment is not Augmentation.augment


AUGMENTATIONS: Registry[Augmentation] = Registry("augmentation", Augmentation)
register_augmentation = AUGMENTATIONS.register
