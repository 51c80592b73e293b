"""How far to trust an adaptation, judging by the rows that it was given.

Adapting assumes that a group's rows mix the classes as the training groups' did. Rows of one class break that:
their mean passes for the group's offset. Such rows give themselves away, even in a group that the row-wise
ensemble gets wrong, because its logits then vary little from row to row. A small logistic model learns that sign
from subsets of the held-out groups.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_SUBSETS = 300
_FEWEST_ROWS, _ENOUGH_ROWS, _MOST_ROWS = 4, 16, 400
_ROWS_PER_CLASS = 4
_DIRECTIONS = 3
_PRIOR_LOG_ODDS = 1.0
"""Users mostly give an ordinary mix, which decides the matter where the rows cannot."""


def _signs(p: Array) -> Array:
    logits = np.log(p.clip(1e-5), dtype=np.float64)
    logits -= logits.mean(1, keepdims=True)
    spreads = np.linalg.svd(logits - logits.mean(0), compute_uv=False) / (len(p) - 1) ** 0.5
    mix = p.mean(0).clip(1e-5)
    entropy = -(mix * np.log(mix)).sum()
    disagreement = entropy + (p * np.log(p.clip(1e-5))).sum(1).mean()
    directions = min(_DIRECTIONS, p.shape[1] - 1)
    return np.array([*np.log(spreads[:directions] + 0.02), entropy, np.log(max(disagreement, 0) + 1e-3), 1.0])


def fit_trust(p: Array, y: Array, groups: Array) -> Array:
    """The model's coefficients, from held-out rows' row-wise probabilities."""
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    signs = []
    for group in rng.choice(np.unique(groups), _SUBSETS):
        rows = np.flatnonzero(groups == group)
        classes = np.unique(y[rows])
        few = rng.choice(classes, rng.integers(1, max(1, len(classes) // 2) + 1), replace=False)
        size = round(np.exp(rng.uniform(np.log(_ENOUGH_ROWS), np.log(_MOST_ROWS))))
        signs += [_signs(p[rng.choice(pool, size)]) for pool in (rows, rows[np.isin(y[rows], few)])]
    model = LogisticRegression(C=10, fit_intercept=False, solver="newton-cholesky").fit(signs, [1, 0] * _SUBSETS)
    return np.array([*model.coef_[0, :-1], model.coef_[0, -1] + _PRIOR_LOG_ODDS], np.float32)


def trust(coefficients: Array, p: Array) -> float:
    """The adapted ensemble's share, from 0 to 1, given each fold's (rows, classes) row-wise probabilities."""
    rows = p.shape[1]
    if rows <= _FEWEST_ROWS:
        return 0.0
    ordinary = 0.5 + 0.5 * np.tanh(np.mean([_signs(fold) for fold in p], 0) @ coefficients / 2)
    enough = max(_ENOUGH_ROWS, _ROWS_PER_CLASS * p.shape[2])
    return float(ordinary * min(1, (rows - _FEWEST_ROWS) / (enough - _FEWEST_ROWS)))
