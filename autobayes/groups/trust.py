"""How far to trust an adaptation, judging by the rows that it was given.

Adapting assumes that a group's rows mix the labels as the training groups' did. Rows of one class, or of one end of
the scale, break that: their mean passes for the group's offset. Such rows give themselves away, because the row-wise
predictions then vary little. A small logistic model learns that sign from subsets of the held-out groups.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from autobayes.parsing.labels import Codes
from autobayes.tasks.metric import Labels, Predictions
from autobayes.tasks.task import Task

FEWEST_ROWS = 5
_SUBSETS = 300
_ENOUGH_ROWS, _MOST_ROWS = 16, 400
_ROWS_PER_CLASS = 4
_PRIOR_LOG_ODDS = 1.0
"""Users mostly give an ordinary mix, which decides the matter where the rows cannot."""


def fit_trust(task: Task, p: Predictions, y: Labels, groups: Codes) -> Tensor:
    """The model's coefficients, from held-out rows' row-wise predictions."""
    from sklearn.linear_model import LogisticRegression

    rng, strata, signs = np.random.default_rng(0), task.strata(y), []
    for group in rng.choice(np.unique(groups), _SUBSETS):
        rows = np.flatnonzero(groups == group)
        present = np.unique(strata[rows])
        few = rng.choice(present, rng.integers(1, max(1, len(present) // 2) + 1), replace=False)
        size = round(np.exp(rng.uniform(np.log(_ENOUGH_ROWS), np.log(_MOST_ROWS))))
        signs += [_signs(task, p[rng.choice(pool, size)]) for pool in (rows, rows[np.isin(strata[rows], few)])]
    model = LogisticRegression(C=10, fit_intercept=False, solver="newton-cholesky").fit(signs, [1, 0] * _SUBSETS)
    return torch.tensor([*model.coef_[0, :-1], model.coef_[0, -1] + _PRIOR_LOG_ODDS], dtype=torch.float32)


def trust(task: Task, coefficients: Tensor, p: Tensor) -> float:
    """The adapted ensemble's share, from 0 to 1, given each fold's (rows, columns) row-wise predictions."""
    if (rows := p.shape[1]) < FEWEST_ROWS:
        return 0.0
    log_odds = np.mean([_signs(task, fold) for fold in p.numpy()], 0) @ coefficients.numpy()
    enough = max(_ENOUGH_ROWS, _ROWS_PER_CLASS * task.size)
    return float((0.5 + 0.5 * np.tanh(log_odds / 2)) * min(1, (rows - FEWEST_ROWS + 1) / (enough - FEWEST_ROWS + 1)))


def _signs(task: Task, p: Predictions) -> NDArray[np.float64]:
    return np.append(task.variety(p), 1.0)
