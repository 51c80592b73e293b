"""The held-out groups on which graphs over groups are fitted and judged."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from autobayes.data.dataset import Dataset
from autobayes.data.measurements import spaced
from autobayes.data.splits import Indices, Split
from autobayes.graphs.group_nodes import GROUP_NODES, TrainingGroups
from autobayes.groups.projection import Projection
from autobayes.groups.saved import GroupPrior
from autobayes.parsing.labels import places_by
from autobayes.tasks.metric import Labels, Predictions
from autobayes.tensors.noise import sample_of

_GROUP_ROWS, _GROUP_CELLS, _EXCERPT = 1500, 2**22, 16
_BLOCK_GROUPS, _BLOCK_ROWS, _BLOCK_CELLS = 24, 4800, 2**24
_PROJECTED_ROWS = 5000
_FEATURES = 1024
"""About what a backbone makes of an image, whose pixels are then never read."""


@dataclass(frozen=True)
class Pool:
    """Scored rows, in runs. A run is one group's rows in one block, in recorded order."""

    data: Dataset
    split: Split
    runs: list[Indices]
    """Places among the scored rows."""
    held_out: Predictions
    """The row-wise ensemble's, for all the scored rows."""

    @classmethod
    def of(cls, data: Dataset, split: Split, held_out: Predictions, *, whole: bool = False) -> "Pool":
        """Of large data, it holds a sample of the groups and of their rows, unless it is to be `whole`."""
        rng, cells = np.random.default_rng(0), _FEATURES if data.backbone else data.x.size // len(data.y)
        most, budget = np.clip(_GROUP_CELLS // cells, 64, _GROUP_ROWS), min(_BLOCK_CELLS // cells, _BLOCK_ROWS)
        order = np.argsort(data.timeline.position[split.rows]) if data.timeline else np.arange(len(split.rows))
        runs: list[Indices] = []
        for block in range(split.n_blocks):
            rows = order[(split.block[order] == block) & (split.unit[order] >= 0)]
            own = [rows[places] for places in places_by(split.unit[rows]) if len(places)]
            if not whole:
                own = [own[i] for i in rng.permutation(len(own))[:_BLOCK_GROUPS]]
                own = [_abridged(run, most) for run in own]
                own = own[: max(2, 1 + int(np.searchsorted(np.cumsum(list(map(len, own))), budget)))]
            runs += own
        return cls(data, split, runs, held_out)

    @cached_property
    def scored(self) -> Indices:
        """For each row of the pool, its place among the scored rows."""
        return np.concatenate(self.runs)

    @cached_property
    def rows(self) -> Indices:
        """And among the rows of the data."""
        return self.split.rows[self.scored]

    @cached_property
    def run(self) -> Indices:
        return np.arange(len(self.runs)).repeat(list(map(len, self.runs)))

    @cached_property
    def block(self) -> Indices:
        return self.split.block[self.scored]

    @cached_property
    def unit(self) -> Indices:
        return self.split.unit[self.scored]

    @cached_property
    def y(self) -> Labels:
        return self.data.y[self.rows]

    @cached_property
    def embedded(self) -> Tensor:
        return self.data.task.head.embed(torch.from_numpy(self.y)).float()

    def usual(self, without: int | None = None) -> Tensor:
        return self.embedded[self.block != without].mean(0)

    @cached_property
    def rowwise(self) -> Tensor:
        return torch.from_numpy(self.held_out[self.scored])

    @cached_property
    def linked(self) -> Tensor:
        assert self.data.timeline
        return torch.from_numpy(self.data.timeline.links(self.rows) & (np.diff(self.run, prepend=-1) == 0))

    def runs_of(self, block: int) -> list[Indices]:
        """As places in the pool."""
        return [places for places in places_by(self.run) if self.block[places[0]] == block]

    def _chain(self, without: int | None) -> Tensor | None:
        """From all the scored rows, since labels change more often in an abridged recording."""
        if not (timeline := self.data.timeline):
            return None
        rows, task = timeline.ordered(self.split.rows[self.split.block != without]), self.data.task
        labels = task.head.embed(torch.from_numpy(self.data.y[rows])).float()
        return task.chain_type.fit(labels, torch.from_numpy(timeline.links(rows)))

    def prior(self, nodes: Iterable[str], features: Tensor | None = None, without: int | None = None) -> GroupPrior:
        """What the other blocks teach these nodes, given the features of all the pool's rows."""
        task, rows = self.data.task, np.flatnonzero(self.block != without)
        group = torch.from_numpy(np.unique(self.run[rows], return_inverse=True)[1])
        projection, z = None, torch.zeros(len(rows), 1)
        if features is not None:
            some = sample_of(np.arange(len(rows)), _PROJECTED_ROWS, 0)
            strata = torch.from_numpy(self.data.strata[self.rows[rows[some]]])
            projection = Projection.fit(features[rows[some]], strata, group[some])
            z = projection(features)[rows]
        training = TrainingGroups(z, self.rowwise[rows], self.embedded[rows], group)
        return GroupPrior(
            projection=projection,
            nodes={name: GROUP_NODES.get(name)(task).fit(training) for name in nodes},
            chain=self._chain(without),
        )


def _abridged(run: Indices, most: int) -> Indices:
    """Short excerpts from all over a long recording, so that it keeps its classes and rows keep their neighbours."""
    if len(run) <= most:
        return run
    starts = spaced(len(run) - _EXCERPT + 1, most // _EXCERPT)
    return np.asarray(run[starts[:, None] + np.arange(_EXCERPT)].ravel())
