"""Where the label belongs to the group: how its rows' answers are pooled, and what that gives on held-out groups."""

import numpy as np
import torch

from autobayes.data.dataset import Dataset
from autobayes.data.splits import Split
from autobayes.ensemble.record import Decided
from autobayes.graphs.plates import SHARED_LABEL
from autobayes.groups.model import GroupModel
from autobayes.groups.saved import GroupPrior
from autobayes.parsing.labels import places_by
from autobayes.search.groups.pool import Pool
from autobayes.search.study import Study
from autobayes.tasks.metric import Predictions


def pooling_prior(data: Dataset, split: Split, held_out: Predictions) -> GroupPrior:
    return Pool.of(data, split, held_out, whole=True).prior([SHARED_LABEL])


def decisions(data: Dataset, study: Study, held_out: Predictions, p: Predictions) -> Decided:
    """Pool `p`, which is for the study's folds, in the way that each group's other blocks chose on `held_out`."""
    pool, split = Pool.of(data, study.split, held_out, whole=True), study.split
    models = [GroupModel(data.task, (), pool.prior([SHARED_LABEL], without=b)) for b in range(split.n_blocks)]
    groups = data.nuisances[0]
    of_rows = np.unique(study.numbers * len(groups.levels) + groups.codes[study.rows], return_inverse=True)[1]
    runs = places_by(of_rows)
    first = [run[data.labelled[study.rows[run]].argmax()] for run in runs]
    answers = [models[study.block[study.rows[run[0]]]].pooled(torch.from_numpy(p[run])) for run in runs]
    return Decided(first=torch.tensor(first), of_rows=torch.from_numpy(of_rows), predictions=torch.stack(answers))
