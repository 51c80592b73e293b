"""Augmentations for images."""

from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from autobayes import Augmentation, Hyperparameters, Range, uniform


class Affine(Augmentation):
    """A random affine map near the identity: each entry moves by up to `strength`."""

    modalities = ("image",)
    hyperparameters: ClassVar[Hyperparameters] = {"strength": Range(0.03, 0.3, 0.15, log=True)}

    def forward(self, x: Tensor, generator: torch.Generator) -> Tensor:
        change = self.options["strength"] * (2 * uniform((len(x), 2, 3), generator) - 1)
        with torch.autocast(x.device.type, enabled=False):  # bfloat16 is too coarse for coordinates.
            grid = functional.affine_grid(torch.eye(2, 3, device=x.device) + change, list(x.shape), False)
            return functional.grid_sample(x, grid, padding_mode="border", align_corners=False)
