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
        identity = torch.eye(2, 3, device=x.device)
        maps = identity + self.options["strength"] * (2 * uniform((len(x), 2, 3), generator) - 1)
        with torch.autocast(x.device.type, enabled=False):  # bfloat16 is too coarse for coordinates.
            # One product with a shared grid is several times faster than `affine_grid` on the whole batch.
            pixels = functional.affine_grid(identity[None], [1, *x.shape[1:]], False).flatten(0, 2)
            grid = (maps @ functional.pad(pixels, (0, 1), value=1).T).mT.unflatten(1, x.shape[2:])
            return functional.grid_sample(x, grid, padding_mode="border", align_corners=False)
