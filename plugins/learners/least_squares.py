"""Ridge regression on thousands of features, for which the folds share the costly sums."""

import hashlib
from collections.abc import Sequence
from functools import partial
from itertools import compress

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from autobayes import (
    Batch,
    DataProfile,
    Fitting,
    Member,
    ParametricMember,
    Range,
    Settings,
    State,
    prefixed,
    searched,
)
from autobayes.data.rows import Rows
from autobayes.features.scalers import Scaler
from autobayes.learners.learner import MemberLearner
from autobayes.parsing.labels import places_by
from autobayes.tensors.noise import sample_of
from autobayes.training.schedule import GivenUp

from ..solvers import Discriminant

_WIDEST = 5000
_MOST_PRODUCTS, _MOST_ROWS, _ROWS_AT_ONCE, _BLOCK = 2**37, 100_000, 2048, 512
_CALIBRATING_ROWS, _CALIBRATING_SHRINKAGE = 3000, 0.5


class LeastSquaresSettings(Settings, frozen=True):
    penalty: float = searched(Range(0.003, 10.0, 0.1, log=True))
    """In multiples of a feature's variance."""


class _Line(ParametricMember):
    def parameters(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.state["weight"], self.state["bias"])


class LeastSquares(MemberLearner):
    """Regresses each class's indicator on the features, and reads the scores with a small discriminant.

    The rows fall into blocks that the same folds train on. A fold's covariance is pooled from its own blocks'.
    """

    tasks = ("classification",)
    settings_type = LeastSquaresSettings
    settings: LeastSquaresSettings

    @classmethod
    def suits(cls, profile: DataProfile) -> bool:
        return profile.modality != "table" or profile.shapes.row[0] <= _WIDEST

    def load(self, state: State) -> Member:
        return _Line(state, self.task.head)

    @torch.no_grad()
    def fit_folds(self, rows: Rows, pools: Sequence[NDArray[np.int64]], fitting: Fitting) -> State:
        if self.width > _WIDEST:
            raise GivenUp(f"it takes at most {_WIDEST:,} features")
        pools, pace = [pool[rows.labelled[pool]] for pool in pools], fitting.pace()
        blocks, is_used = _blocks(pools)
        share = min(1, min(_MOST_ROWS, _MOST_PRODUCTS // self.width**2) / sum(map(len, blocks)))
        blocks = [np.sort(sample_of(block, max(1, int(share * len(block))), 0)) for block in blocks]
        work, moments = np.cumsum([0, *map(len, blocks), *[self.width] * len(pools)]), []
        for i, block in enumerate(blocks):
            pace(work[i] / work[-1])
            key = "moments", hashlib.blake2b(block.tobytes()).digest()
            moments.append((len(block), fitting.once(key, partial(self._moments, rows, block))))
        state, strata = State(), rows.stratum.cpu().numpy()
        for i, pool in enumerate(pools):
            pace(work[len(blocks) + i] / work[-1])
            some = sample_of(pool, _CALIBRATING_ROWS, fitting.seed + i)
            rare = sample_of(pool[~np.isin(strata[pool], strata[some])], _CALIBRATING_ROWS, 0)
            mean, covariance = _pooled(list(compress(moments, is_used[i])))
            state |= prefixed(i, self._solved(mean, covariance, rows.take(np.r_[some, rare]).cpu()))
        return state

    def _moments(self, rows: Rows, places: NDArray[np.int64]) -> Tensor:
        """The mean of the features and the indicators, above their scatter. Gaps are filled, and outliers clipped."""
        scaler, head, sample = Scaler(self.shapes.row), self.task.head, rows.take(sample_of(places, _ROWS_AT_ONCE, 0))
        scaler.to(rows.device).fit(sample.x, sample.stratum)
        size = self.width + head.node.width
        total, scatter = (torch.zeros(shape, device=rows.device) for shape in ((size,), (size, size)))
        for some in map(rows.take, np.array_split(places, -(-len(places) // _ROWS_AT_ONCE))):
            z = torch.cat([scaler(some.x), head.embed(some.label)], 1)
            total += z.sum(0)
            for start in range(0, size, _BLOCK):  # Half of a symmetric matrix is enough.
                scatter[start:, start : start + _BLOCK].addmm_(z[:, start:].T, z[:, start : start + _BLOCK])
        scatter.addr_(total, total, alpha=-1 / len(places))
        spread = functional.pad(scaler.scale.reciprocal().nan_to_num(0, 0, 0), (0, head.node.width), value=1)
        level = scaler.mean.where(sample.x.isfinite().any(0), torch.nan)
        mean = functional.pad(level, (0, head.node.width)) + spread * total / len(places)
        return torch.cat([mean[None], scatter * spread * spread[:, None]])

    def _solved(self, mean: Tensor, covariance: Tensor, sample: Batch) -> State:
        features, scaler = slice(self.width), Scaler(self.shapes.row)
        spread = covariance.diagonal()[features].clamp(min=0).sqrt()
        scale = torch.where(spread > 1e-6 * mean[features].abs(), 1 / spread, 0)
        covariance[:, features] *= scale
        correlation = covariance[features, features].mul_(scale[:, None])
        correlation.diagonal().add_(self.settings.penalty)
        factor = torch.linalg.cholesky(correlation)  # It reads the lower triangle alone.
        slopes = torch.cholesky_solve(covariance[self.width :, features].T, factor).cpu()
        scaler.load_state_dict({"mean": mean[features], "scale": scale})
        solver = Discriminant(shrinkage=_CALIBRATING_SHRINKAGE)
        weight, bias = solver.solve(scaler(sample.x) @ slopes, sample.label, self.task.size)
        return prefixed("scaler", scaler.state_dict()) | prefixed("member", {"weight": weight @ slopes.T, "bias": bias})


def _blocks(pools: Sequence[NDArray[np.int64]]) -> tuple[list[NDArray[np.int64]], NDArray[np.bool_]]:
    """Rows that the same pools draw, and for each pool which of those blocks it has.

    Folds from several deals would make many blocks, each with a large matrix. Each pool is then its own.
    """
    draws = np.stack([np.bincount(pool, minlength=max(map(np.max, pools)) + 1) for pool in pools])
    trained, signature = np.flatnonzero(draws.any(0)), 2 ** np.arange(len(pools)) @ (draws > 0)
    blocks = [trained[places] for places in places_by(signature[trained])]
    if len(blocks) > len(pools) + 1:
        return list(pools), np.eye(len(pools), dtype=bool)
    return [block.repeat(draws[:, block].max(0)) for block in blocks], draws[:, [block[0] for block in blocks]] > 0


def _pooled(blocks: Sequence[tuple[int, Tensor]]) -> tuple[Tensor, Tensor]:
    """The mean and the covariance, from each block's count and moments. A feature that a block lacks is NaN there."""
    means = torch.stack([moments[0] for _, moments in blocks])
    counts, scatter = means.new_tensor([count for count, _ in blocks]), blocks[0][1][1:].clone()
    for _, moments in blocks[1:]:
        scatter += moments[1:]
    mean = counts @ means.nan_to_num() / (counts @ means.isfinite().float()).clamp(min=1)
    gaps = (means - mean).nan_to_num()
    return mean, scatter.addmm_(gaps.T * counts, gaps).div_(counts.sum())
