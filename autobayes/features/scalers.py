"""The first step of every model, which puts the measurements on one scale."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from autobayes.tensors.moments import channel_moments, means_by

_CLIP = 8.0
_PIECES, _RANKED_ROWS = 8, 2048
_LEAST_RELEVANCE = 0.1
"""Of the mean relevance. A column that says nothing alone may still matter beside others."""


class Scaler(nn.Module):
    """Standardises each column or channel, fills missing values with the mean, and clips outliers."""

    mean: Tensor
    scale: Tensor

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        per_channel = (shape[0], *[1] * (len(shape) - 1))
        self.register_buffer("mean", torch.zeros(per_channel))
        self.register_buffer("scale", torch.ones(per_channel))

    def fit(self, x: Tensor, strata: Tensor) -> None:
        """`strata` are those of the label, with -1 where it is unknown."""
        self.mean[:], self.scale[:] = channel_moments(x)

    def standardised(self, x: Tensor) -> Tensor:
        return (x - self.mean).mul_(self.scale).nan_to_num_(0, 0, 0).clamp_min_(-_CLIP).clamp_max_(_CLIP)

    def forward(self, x: Tensor) -> Tensor:
        return self.standardised(x)


class RankScaler(Scaler):
    """Then spreads each column of a table evenly, by a line through its quantiles, which undoes skew and long tails."""

    knots: Tensor
    slopes: Tensor
    offset: Tensor

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__(shape)
        self.register_buffer("knots", torch.zeros(_PIECES + 1, *shape))
        self.register_buffer("slopes", torch.zeros(_PIECES, *shape))
        self.register_buffer("offset", torch.zeros(*shape))

    def fit(self, x: Tensor, strata: Tensor) -> None:
        super().fit(x, strata)
        x = x[:_RANKED_ROWS]
        self.knots[:] = torch.from_numpy(np.quantile(self.standardised(x), np.linspace(0, 1, _PIECES + 1), 0))
        widths = self.knots.diff(dim=0)
        self.slopes[:] = torch.where(widths > 1e-6, 1 / widths, 0)
        self.offset.zero_()
        mean, inverse_spread = channel_moments(self.forward(x))
        self.slopes *= inverse_spread
        self.offset[:] = -mean * inverse_spread

    def forward(self, x: Tensor) -> Tensor:
        z, ranks, knots = self.standardised(x), self.offset, self.knots.unbind(-2)
        for (low, high), slope in zip(pairwise(knots), self.slopes.unbind(-2), strict=True):
            ranks = torch.addcmul(ranks, z.clamp(low, high) - low, slope)
        return ranks


class RelevanceScaler(Scaler):
    """Then stretches each column of a table by the root of the share of its variance that lies between the strata.

    Weight decay, shrinkage, noise and a kernel's distances all bear hardest on the columns that are left small.
    """

    stretch: Tensor

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__(shape)
        self.register_buffer("stretch", torch.ones(*shape))

    def fit(self, x: Tensor, strata: Tensor) -> None:
        super().fit(x, strata)
        if (known := strata >= 0).any():
            means, place = means_by(self.standardised(x[known]), strata[known])
            relevance = means[place].var(0, correction=0) + 1e-6
            relevance += _LEAST_RELEVANCE * relevance.mean()
            self.stretch[:] = (relevance / relevance.mean()).sqrt()

    def forward(self, x: Tensor) -> Tensor:
        return self.standardised(x) * self.stretch


Scaling = Literal["standard", "rank", "relevance"]
SCALERS: dict[Scaling, type[Scaler]] = {"standard": Scaler, "rank": RankScaler, "relevance": RelevanceScaler}
