"""Shrink a stack's means, and size its intervals, by its errors on held-out groups."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from autobayes.parsing.labels import Codes
from autobayes.tasks.calibration import Calibration
from autobayes.tasks.metric import Labels, Predictions
from autobayes.tasks.objective import Objective
from autobayes.tasks.regression.gaussian import COVERAGE, REACH

_SLOPES = np.linspace(1.2, 0, 25)
_PULL = 4.0
"""In groups: how firmly every row is held to one width."""
_NORMAL_FREEDOM = 20
"""The degrees of freedom at which the seen quantiles count as much as a normal's."""
_NARROWEST = 1e-3
_NEWTON_STEPS = 8


class ConformalIntervals(Calibration):
    """An interval reaches as far as 90% of the held-out errors do, each measured against its own row's scale.

    That scale is a log-linear function of two signs: the predicted value, and the members' own width.
    """

    line: Tensor
    usual: Tensor
    limits: Tensor
    weights: Tensor
    reach: Tensor

    def __init__(self, width: int) -> None:
        super().__init__(width)
        for name, shape in {"line": (2,), "usual": (2,), "limits": (2, 2), "weights": (2,), "reach": (3,)}.items():
            self.register_buffer(name, torch.zeros(shape))

    @property
    def method(self) -> str:
        return "its 90% prediction intervals were calibrated by conformal inference (Lei et al. 2018)"

    def fit(self, outputs: Tensor, y: Labels, unit: Codes, objective: Objective) -> None:
        self.line[:] = torch.tensor(_best_line(outputs[:, 0].numpy(), y, objective))
        errors = torch.from_numpy(y).float() - self._mean(outputs)
        self.limits[:] = self._signs(outputs).quantile(torch.tensor([0.01, 0.99]), 0)
        signs = self._signs(outputs).clamp(*self.limits)
        self.usual[:], spread = signs.mean(0), signs.std(0, correction=0).clamp(min=0.05)
        self.weights[:] = _log_scale((signs - self.usual) / spread, errors.abs(), len(np.unique(unit))) / spread
        low, high = _quantiles((errors / self._scale(outputs)).numpy(), unit)
        self.reach[:] = torch.tensor([0, min(low, 0), max(high, 0)])

    def forward(self, outputs: Tensor) -> Tensor:
        return self._mean(outputs)[:, None] + self._scale(outputs)[:, None] * self.reach

    def _mean(self, outputs: Tensor) -> Tensor:
        return outputs[:, 0] * self.line[0] + self.line[1]

    def _signs(self, outputs: Tensor) -> Tensor:
        return torch.stack([outputs[:, 0], (outputs[:, 2] - outputs[:, 1]).clamp(min=_NARROWEST).log()], 1)

    def _scale(self, outputs: Tensor) -> Tensor:
        signs = self._signs(outputs).maximum(self.limits[0]).minimum(self.limits[1])
        return ((signs - self.usual) * self.weights).sum(1).exp()


def _best_line(means: Predictions, y: Labels, objective: Objective) -> tuple[float, float]:
    """A slope under 1 shrinks towards the labels' mean, as weak models of few groups need.

    The line may also move from the errors' mean to their median. That mean is these groups' own offset, so it has no
    say in either choice, and is not removed.
    """

    def error(slope: float, lean: float = 0) -> float:
        centred = y.mean() + slope * (means - means.mean()) + lean
        return objective.error(y, np.repeat(centred[:, None], 3, 1))

    slope = min(_SLOPES, key=error)
    lean = np.median(errors := y - slope * means) - errors.mean()
    return slope, (1 - slope) * y.mean() + lean * (error(slope, lean) < error(slope))


def _log_scale(signs: Tensor, sizes: Tensor, groups: int) -> Tensor:
    """The slopes of a gamma regression of the errors' sizes. A group counts as one row against the pull to zero."""
    design, sizes = functional.pad(signs, (0, 1), value=1.0), sizes / sizes.mean().clamp(min=1e-12) + 1e-3
    pull, weights = torch.tensor([_PULL / groups] * signs.shape[1] + [0]), torch.zeros(signs.shape[1] + 1)
    information = design.T @ design / len(sizes) + pull.diag()
    for _ in range(_NEWTON_STEPS):
        gradient = design.T @ (sizes / (design @ weights).exp() - 1) / len(sizes) - pull * weights
        weights += torch.linalg.solve(information, gradient).clamp(-0.5, 0.5)
    return weights[:-1]


def _quantiles(errors: NDArray[Any], unit: Codes) -> NDArray[Any]:
    """Of a new group's errors. They rest on few rows or, as far as groups err as a whole, on few groups.

    The fewer those are, the more the seen quantiles give way to a normal's, and the more Student's t widens them.
    """
    from scipy.special import stdtrit

    _, place, counts = np.unique(unit, return_inverse=True, return_counts=True)
    rows, groups, between = len(errors), len(counts), 0.0
    if rows > groups and (square := np.square(errors).mean()) > 0:
        within = np.square(errors - (np.bincount(place, errors) / counts)[place]).sum() / (rows - groups)
        between = max(0.0, 1 - within / square)
    freedom = 1 / (between**2 / groups + (1 - between) ** 2 / max(rows - 1, 1))
    seen = np.quantile(errors, [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2])
    normal = np.array([-REACH, REACH]) * np.sqrt(np.square(errors).mean())
    widening = stdtrit(freedom, (1 + COVERAGE) / 2) / REACH
    return np.asarray(widening * (freedom * seen + _NORMAL_FREEDOM * normal) / (freedom + _NORMAL_FREEDOM))
