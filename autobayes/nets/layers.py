"""Small parts that blocks and plugins share."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

_CLIP = 8.0
_PIECES, _RANKED_ROWS = 8, 2048


def normal(shape: Sequence[int], generator: torch.Generator) -> Tensor:
    """Standard normal noise. A population shares one draw, so each member can be replayed alone."""
    return torch.randn(tuple(shape), generator=generator, device=generator.device)


def uniform(shape: Sequence[int], generator: torch.Generator) -> Tensor:
    """Noise in [0, 1), shared like `normal`."""
    return torch.rand(tuple(shape), generator=generator, device=generator.device)


def joined(tensors: Sequence[Tensor]) -> Tensor:
    return tensors[0] if len(tensors) == 1 else torch.cat(list(tensors), -1)


def probabilities_of(logits: Tensor) -> Tensor:
    """The softmax of each row. With few classes, it is several times faster down the columns of the transpose."""
    return logits.T.softmax(0).T


def mean_where(values: Tensor, known: Tensor | None) -> Tensor:
    """The mean over the known rows, or over all of them when `known` is None."""
    return values.mean() if known is None else (values * known).sum() / known.sum().clamp(min=1)


def channel_moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's or channel's mean and inverse spread over the finite values, shaped to broadcast over `x`."""
    values = x.transpose(0, 1).flatten(1).cpu().float()
    changes = values - values[:, :1]  # Exactly zero in a flat channel.
    shift = changes.mean(1, keepdim=True)
    mean, spread = values[:, :1] + shift, changes.sub_(shift).square_().mean(1, keepdim=True).sqrt()
    if (odd := ~spread[:, 0].isfinite() | (spread[:, 0] < 1e-15)).any():  # Gaps, or squares beyond single precision.
        exact = values[odd].double().nan_to_num(torch.nan, torch.nan, torch.nan)
        centre = exact.nanmean(1, keepdim=True).nan_to_num()
        mean[odd], spread[odd] = centre.float(), (exact - centre).square().nanmean(1, keepdim=True).sqrt().float()
    # The test is relative, so that units do not matter. A flat channel is silenced.
    inverse = torch.where(spread > 1e-7 * mean.abs(), 1 / spread, 0)
    shape = (-1, *[1] * (x.ndim - 2))
    return mean.view(shape).to(x.device), inverse.view(shape).to(x.device)


def without_gaps(x: Tensor) -> Tensor:
    """Floats, with each missing sample replaced by the mean along the last axis."""
    x = x.float()
    if not torch.compiler.is_exporting() and x.sum().isfinite():
        return x
    known = x.isfinite()
    return x.where(known, x.where(known, 0).sum(-1, keepdim=True) / known.sum(-1, keepdim=True).clamp(min=1))


class Block(nn.Module):
    """A multi-layer perceptron. It drops hidden units when it is given a generator."""

    def __init__(self, inputs: int, hidden: Sequence[int], outputs: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise((inputs, *hidden, outputs)))
        self.dropout = dropout

    def forward(self, x: Tensor, generator: torch.Generator | None = None) -> Tensor:
        *hidden, last = self.layers
        for layer in hidden:
            x = layer(x).relu_()
            if generator is not None and self.dropout:
                x = x * ((uniform(x.shape, generator) >= self.dropout) / (1 - self.dropout))
        out: Tensor = last(x)
        return out


class Scaler(nn.Module):
    """Standardises each column or channel, fills missing values with the mean, and clips outliers."""

    mean: Tensor
    scale: Tensor

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        per_channel = (shape[0], *[1] * (len(shape) - 1))
        self.register_buffer("mean", torch.zeros(per_channel))
        self.register_buffer("scale", torch.ones(per_channel))

    def fit(self, x: Tensor) -> None:
        self.mean[:], self.scale[:] = channel_moments(x)

    def standardised(self, x: Tensor) -> Tensor:
        return ((x - self.mean) * self.scale).nan_to_num(0, 0, 0).clamp(-_CLIP, _CLIP)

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

    def fit(self, x: Tensor) -> None:
        super().fit(x)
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
