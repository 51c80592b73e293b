"""A two-way analysis of variance of features, by label and by group."""

from typing import NamedTuple

import torch
from torch import Tensor

_BACKFITTING_ROUNDS = 4
_HALF_COUNTED = 3.0
"""The rows at which a cell counts half as much as a large one."""


class Effects(NamedTuple):
    """A row is its class's mean, plus its group's offset, plus its cell's interaction, plus its residual."""

    means: Tensor
    offsets: Tensor
    interactions: Tensor
    """One for each cell, scaled so that their covariance counts small cells less."""
    residuals: Tensor


def covariance(centred: Tensor) -> Tensor:
    return centred.T @ centred / len(centred)


def towards_sphere(matrix: Tensor, share: float) -> Tensor:
    identity = torch.eye(len(matrix))
    return matrix.lerp(identity * matrix.trace() / len(matrix), share) + 1e-4 * identity


def effects_of(z: Tensor, strata: Tensor, group: Tensor, n_strata: int) -> Effects:
    """`strata` and `group` are codes from 0. A cell is one stratum of one group."""
    cells, place, counts = (group * n_strata + strata).unique(return_inverse=True, return_counts=True)
    centres = z.new_zeros(len(cells), z.shape[1]).index_add_(0, place, z) / counts[:, None]
    weight, of_stratum, of_group = (counts / (counts + _HALF_COUNTED))[:, None], cells % n_strata, cells // n_strata

    def mean_by(values: Tensor, codes: Tensor, size: int) -> Tensor:
        total = z.new_zeros(size, 1).index_add_(0, codes, weight).clamp(min=1e-6)
        return z.new_zeros(size, z.shape[1]).index_add_(0, codes, values * weight) / total

    offsets = z.new_zeros(int(group.max()) + 1, z.shape[1])
    for _ in range(_BACKFITTING_ROUNDS):
        means = mean_by(centres - offsets[of_group], of_stratum, n_strata)
        offsets = mean_by(centres - means[of_stratum], of_group, len(offsets))
    scale = (weight / weight.mean() * n_strata / max(n_strata - 1, 1)).sqrt()
    return Effects(means, offsets, (centres - means[of_stratum] - offsets[of_group]) * scale, z - centres[place])
