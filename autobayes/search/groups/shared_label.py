"""Where the label belongs to the group: how its rows' answers are pooled, and what that gives on held-out groups."""

from typing import NamedTuple

import numpy as np
import torch

from autobayes.data.dataset import Dataset
from autobayes.data.splits import Indices, Split
from autobayes.graphs.plates import SHARED_LABEL
from autobayes.groups.model import GroupModel
from autobayes.groups.saved import GroupPrior
from autobayes.search.groups.pool import Pool
from autobayes.tasks.metric import Predictions


class Pooled(NamedTuple):
    rows: Indices
    """The first scored row of each group."""
    held_out: Predictions
    """For each group, by the pooling that the other blocks chose."""


def pooling_prior(data: Dataset, split: Split, held_out: Predictions) -> GroupPrior:
    return Pool.of(data, split, held_out, whole=True).prior([SHARED_LABEL])


def pooled(data: Dataset, split: Split, held_out: Predictions) -> Pooled:
    pool = Pool.of(data, split, held_out, whole=True)
    models = [GroupModel(data.task, (), pool.prior([SHARED_LABEL], without=b)) for b in range(split.n_blocks)]
    answers = [models[split.block[run[0]]].pooled(torch.from_numpy(held_out[run])) for run in pool.runs]
    return Pooled(np.array([run[0] for run in pool.runs]), torch.stack(answers).numpy())
