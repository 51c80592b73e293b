"""Augmentations for images."""

from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from autobayes import Augmentation, Hyperparameters, Range, uniform

_FEWEST_ROWS = 20
_MOST_ASYMMETRY = 2.0
"""The squared mean of the odd parts, in times what chance alone would give."""


def warped(x: Tensor, changes: Tensor) -> Tensor:
    """Each image under an affine map, which is given as its (2, 3) difference from the identity."""
    identity = torch.eye(2, 3, device=x.device)
    with torch.autocast(x.device.type, enabled=False):  # bfloat16 is too coarse for coordinates.
        # One product with a shared grid is several times faster than `affine_grid` on the whole batch.
        pixels = functional.affine_grid(identity[None], [1, *x.shape[1:]], False).flatten(0, 2)
        grid = ((identity + changes) @ functional.pad(pixels, (0, 1), value=1).T).mT.unflatten(1, x.shape[2:])
        return functional.grid_sample(x, grid, padding_mode="border", align_corners=False)


class Affine(Augmentation):
    """A random affine map near the identity: each entry moves by up to `strength`."""

    modalities = ("image",)
    hyperparameters: ClassVar[Hyperparameters] = {"strength": Range(0.03, 0.3, 0.15, log=True)}

    def forward(self, x: Tensor, generator: torch.Generator) -> Tensor:
        return warped(x, self.options["strength"] * (2 * uniform((len(x), 2, 3), generator) - 1))


class Crop(Augmentation):
    """Moves each image by whole pixels, up to a share of its side, which leaves it as sharp as it was."""

    modalities = ("image",)
    hyperparameters: ClassVar[Hyperparameters] = {"share": Range(0.03, 0.25, 0.1, log=True)}

    def forward(self, x: Tensor, generator: torch.Generator) -> Tensor:
        for axis in (2, 3):
            side = x.shape[axis]
            shifts = (self.options["share"] * side * (2 * uniform((len(x), 1), generator) - 1)).round().long()
            places = (torch.arange(side, device=x.device) + shifts).clamp(0, side - 1)
            x = x.gather(axis, (places[:, None, :, None] if axis == 2 else places[:, None, None]).expand(x.shape))
        return x


class Mirror(Augmentation):
    """Flips half of the images left to right, but only if the classes look alike both ways, as digits do not."""

    modalities = ("image",)
    share: Tensor

    def __init__(self, shape: tuple[int, ...], **options: Any) -> None:
        super().__init__(shape, **options)
        self.register_buffer("share", torch.zeros(()))

    def fit(self, x: Tensor, y: Tensor, groups: Tensor) -> None:
        grey = x.mean(1)
        slant = grey.diff(dim=1).unfold(2, 2, 1).sum(-1) * grey.diff(dim=2).unfold(1, 2, 1).sum(-1)
        # Where a class is symmetric, these have a mean of zero: its left less its right, and the slant of its edges.
        odd = torch.cat([(grey - grey.flip(2)).flatten(1), (slant + slant.flip(2)).flatten(1)], 1)
        if classes := [rows for c in y[y >= 0].unique() if len(rows := odd[y == c]) >= _FEWEST_ROWS]:
            chance = [rows.sum(0).square().sum() / rows.square().sum().clamp(min=1e-12) for rows in classes]
            self.share.fill_(0.5 * (torch.stack(chance).mean() < _MOST_ASYMMETRY))

    def forward(self, x: Tensor, generator: torch.Generator) -> Tensor:
        return torch.where(uniform((len(x), 1, 1, 1), generator) < self.share, x.flip(3), x)
