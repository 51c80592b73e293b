"""The contract for a random change to training batches."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from autobayes.data.schema import Modality
from autobayes.plugin import Plugin
from autobayes.registry import Registry


class Augmentation(Plugin, nn.Module, ABC):
    modalities: ClassVar[tuple[Modality, ...]] = ("table", "signal", "image")
    needs_groups: ClassVar[bool] = False
    """Whether it uses the nuisance. A network trained with it then does not count as the plain baseline."""

    def __init__(self, shape: tuple[int, ...], **options: Any) -> None:
        super().__init__(**options)
        self.shape = shape

    def fit(self, x: Tensor, y: Tensor, groups: Tensor) -> None:
        """Fill buffers from a fold's standardised training rows. Their shapes must not vary by fold."""

    @abstractmethod
    def forward(self, x: Tensor, generator: torch.Generator) -> Tensor:
        """A changed copy of a standardised batch. All noise must come from `generator`."""


AUGMENTATIONS: Registry[Augmentation] = Registry("augmentation", Augmentation)
register_augmentation = AUGMENTATIONS.register
