"""Augmentations for the channels of a signal, or the columns of a table."""

from typing import ClassVar

import torch
from torch import Tensor

from autobayes import Augmentation, Hyperparameters, Range, normal, uniform


def _per_channel(x: Tensor) -> tuple[int, ...]:
    return (*x.shape[:2], *[1] * (x.ndim - 2))


class Gain(Augmentation):
    """Scales each channel by a log-normal factor, as another electrode contact would."""

    modalities = ("signal", "table")
    hyperparameters: ClassVar[Hyperparameters] = {"strength": Range(0.05, 0.6, 0.2, log=True)}

    def forward(self, x: Tensor, generator: torch.Generator) -> Tensor:
        return x * normal(_per_channel(x), generator).mul(self.options["strength"]).exp()


class Drop(Augmentation):
    """Silences whole channels."""

    modalities = ("signal", "table")
    hyperparameters: ClassVar[Hyperparameters] = {"share": Range(0.02, 0.5, 0.15, log=True)}

    def forward(self, x: Tensor, generator: torch.Generator) -> Tensor:
        share: float = self.options["share"]
        return x * ((uniform(_per_channel(x), generator) >= share) / (1 - share))


class Remix(Augmentation):
    """Leaks the channels into one another at random, as a sensor that is worn at another angle would."""

    modalities = ("signal",)
    hyperparameters: ClassVar[Hyperparameters] = {"strength": Range(0.1, 1.0, 0.3, log=True)}

    def forward(self, x: Tensor, generator: torch.Generator) -> Tensor:
        channels = x.shape[1]
        leaks: Tensor = normal((len(x), channels, channels), generator) * (self.options["strength"] / channels**0.5)
        return x + leaks @ x


class Shift(Augmentation):
    """Moves each row in time by up to a share of its length, wrapping round at the ends."""

    modalities = ("signal",)
    hyperparameters: ClassVar[Hyperparameters] = {"share": Range(0.01, 0.5, 0.05, log=True)}

    def forward(self, x: Tensor, generator: torch.Generator) -> Tensor:
        length = x.shape[-1]
        shifts = (self.options["share"] * length * (2 * uniform((len(x), 1, 1), generator) - 1)).round().long()
        return x.gather(-1, ((torch.arange(length, device=x.device) + shifts) % length).expand(x.shape))
