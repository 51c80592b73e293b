"""Means and spreads that bear gaps and a few wild values."""

import numpy as np
import torch
from torch import Tensor

_TAIL, _FENCE = 0.05, 6
"""The bulk leaves out this share at each end. Among normal values, the fence then stands at 21 standard deviations."""
_RANKED_VALUES, _FEWEST_VALUES = 512, 12


def mean_where(values: Tensor, known: Tensor | None) -> Tensor:
    """The mean over the known rows, or over all of them when `known` is None."""
    return values.mean() if known is None else (values * known).sum() / known.sum().clamp(min=1)


def means_by(x: Tensor, codes: Tensor) -> tuple[Tensor, Tensor]:
    """The mean row of each code that occurs, and each row's place among those means."""
    _, place, counts = codes.unique(return_inverse=True, return_counts=True)
    return x.new_zeros(len(counts), x.shape[1]).index_add_(0, place, x) / counts[:, None], place


def channel_moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's or channel's mean and inverse spread, shaped to broadcast over `x`.

    Values that are not finite do not count, and nor do a few that lie far from all the rest, such as -9999.
    """
    values = x.transpose(0, 1).flatten(1).cpu().float()
    changes = values - values[:, :1]  # Exactly zero in a flat channel.
    shift = changes.mean(1, keepdim=True)
    mean, deviation = values[:, :1] + shift, changes.sub_(shift).abs_().mean(1)
    spread = changes.square_().mean(1, keepdim=True).sqrt()
    # Gaps, squares beyond single precision, or a spread that is owed to few of the values.
    if (odd := ~spread[:, 0].isfinite() | (spread[:, 0] < 1e-15) | (deviation < 0.6 * spread[:, 0])).any():
        exact = _without_outliers(values[odd]).double()
        centre = exact.nanmean(1, keepdim=True).nan_to_num()
        mean[odd], spread[odd] = centre.float(), (exact - centre).square().nanmean(1, keepdim=True).sqrt().float()
    # The test is relative, so that units do not matter. A flat channel is silenced.
    inverse = torch.where(spread > 1e-7 * mean.abs(), 1 / spread, 0)
    shape = (-1, *[1] * (x.ndim - 2))
    return mean.view(shape).to(x.device), inverse.view(shape).to(x.device)


def _without_outliers(values: Tensor) -> Tensor:
    """NaN for each value that is not finite, or lies many times the width of its row's bulk outside that bulk."""
    values = values.nan_to_num(torch.nan, torch.nan, torch.nan)
    places = torch.linspace(0, values.shape[1] - 1, min(values.shape[1], _RANKED_VALUES)).long()
    ordered = torch.from_numpy(np.sort(values[:, places].numpy()))
    last = (ordered.isfinite().sum(1, keepdim=True) - 1).clamp(min=0)
    cut = (_TAIL * last).ceil().long()
    low, high = ordered.gather(1, cut), ordered.gather(1, (last - cut).clamp(min=0))
    reach = torch.where((high > low) & (last >= _FEWEST_VALUES), _FENCE * (high - low), torch.inf)
    return values.masked_fill((values < low - reach) | (values > high + reach), torch.nan)


def without_gaps(x: Tensor) -> Tensor:
    """Floats, with each missing sample replaced by the mean along the last axis."""
    x = x.float()
    if not torch.compiler.is_exporting() and x.sum().isfinite():
        return x
    known = x.isfinite()
    return x.where(known, x.where(known, 0).sum(-1, keepdim=True) / known.sum(-1, keepdim=True).clamp(min=1))
