"""Augmentations for any measurement."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from autobayes import Augmentation, Hyperparameters, Range, means_by, normal

_DIRECTIONS = 32


class Noise(Augmentation):
    """Gaussian noise, in units of each feature's standard deviation."""

    hyperparameters: ClassVar[Hyperparameters] = {"strength": Range(0.05, 4.0, 0.3, log=True)}

    def forward(self, x: Tensor, generator: torch.Generator) -> Tensor:
        noise: Tensor = self.options["strength"] * normal(x.shape, generator)
        return x + noise


class GroupOffset(Augmentation):
    """Adds a random mix of the training groups' mean offsets, as if the row came from yet another group."""

    needs_groups = True
    hyperparameters: ClassVar[Hyperparameters] = {"strength": Range(0.2, 2.0, 1.0, log=True)}
    offsets: Tensor

    def __init__(self, shape: tuple[int, ...], **options: Any) -> None:
        super().__init__(shape, **options)
        self.register_buffer("offsets", torch.zeros(_DIRECTIONS, torch.Size(shape).numel()))

    def fit(self, x: Tensor, y: Tensor, groups: Tensor) -> None:
        known = (y >= 0) & (groups >= 0)
        x, y, groups = x[known].flatten(1), y[known], groups[known]
        if len(x):
            # Class means go first, or a group's class mix would pass for its offset.
            means, place = means_by(x, y)
            offsets, _ = means_by(x - means[place], groups)
            offsets = offsets[torch.randperm(len(offsets))[:_DIRECTIONS]]
            self.offsets[: len(offsets)] = offsets / len(offsets) ** 0.5

    def forward(self, x: Tensor, generator: torch.Generator) -> Tensor:
        mix: Tensor = self.options["strength"] * normal((len(x), _DIRECTIONS), generator)
        return x + (mix @ self.offsets).view_as(x)
