"""Infer a group's style from the moments of its rows."""

from typing import ClassVar

import torch
from torch import Tensor

from autobayes import Adapter, Choice, Hyperparameters, channel_moments, without_gaps

from .matrices import matrix_function, shrunk


class Standardise(Adapter):
    """Removes the group's own mean from each feature or channel, and divides by a power of its spread."""

    priority = 2
    hyperparameters: ClassVar[Hyperparameters] = {"power": Choice(1.0, 0.0, 0.5)}

    def summarise(self, x: Tensor) -> Tensor:
        return torch.stack(channel_moments(x))

    def apply(self, x: Tensor, summary: Tensor) -> Tensor:
        mean, inverse_spread = summary
        corrected: Tensor = (x - mean) * inverse_spread ** self.options["power"]
        return corrected


class Context(Adapter):
    """Appends the group's mean. No search uses it, but runs of format 2 may hold members that read it."""

    tasks = ()
    modalities = ("table",)

    def summarise(self, x: Tensor) -> Tensor:
        return channel_moments(x)[0]

    def apply(self, x: Tensor, summary: Tensor) -> Tensor:
        return torch.cat([x, summary.expand_as(x)], 1)


class Recentre(Adapter):
    """Whitens the channels by the group's mean covariance, which moves that mean to the identity."""

    modalities = ("signal",)
    stage = "alignment"

    def summarise(self, x: Tensor) -> Tensor:
        centred = without_gaps(x)
        centred = centred - centred.mean(-1, keepdim=True)
        covariance = (centred @ centred.mT).mean(0) / x.shape[-1]
        return matrix_function(shrunk(covariance, 0.01), torch.rsqrt).nan_to_num(0, 0, 0)

    def apply(self, x: Tensor, summary: Tensor) -> Tensor:
        return summary @ without_gaps(x)
