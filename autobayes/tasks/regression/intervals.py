"""Shrink a stack's means, and size its intervals, by its errors on held-out groups."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from autobayes.parsing.labels import Codes
from autobayes.tasks.calibration import Calibration
from autobayes.tasks.metric import Labels, Metric, Predictions
from autobayes.tasks.regression.gaussian import COVERAGE, REACH

_SLOPES = np.linspace(0, 1.2, 25)
_LUCK = 1.0
"""The squared t-statistic that members which were picked among many reach by chance."""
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

    def fit(self, outputs: Tensor, y: Labels, unit: Codes, metric: Metric) -> None:
        self.line[:] = torch.tensor(_best_line(outputs[:, 0].numpy(), y, unit, metric))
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


def _best_line(means: Predictions, y: Labels, unit: Codes, metric: Metric) -> tuple[float, float]:
    """A slope under 1 shrinks towards the labels' mean, as weak models of few groups need."""

    def error(line: tuple[float, float]) -> float:
        return metric.error(y, np.repeat(means[:, None] * line[0] + line[1], 3, 1))

    slope = min(_SLOPES, key=lambda slope: error((slope, (1 - slope) * y.mean()))) * _credence(means, y, unit)
    return min([(slope, (1 - slope) * y.mean()), (slope, float(np.median(y - slope * means)))], key=error)


def _credence(means: Predictions, y: Labels, unit: Codes) -> float:
    """From 0 to 1: how far the agreement of predictions and labels exceeds what chance gives among these groups."""
    place = np.unique(unit, return_inverse=True)[1]
    centred, labels = means - y.mean(), y - y.mean()
    if (agreement := centred @ labels) <= 0:
        return 0.0
    residuals = labels - centred * agreement / (centred @ centred)
    return float(max(0.0, 1 - _LUCK * np.square(np.bincount(place, centred * residuals)).sum() / agreement**2))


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
    if rows > groups > 1 and errors.var() > 0:
        within = np.square(errors - (np.bincount(place, errors) / counts)[place]).sum() / (rows - groups)
        between = max(0.0, 1 - within / errors.var(ddof=1))
    freedom = 1 / (between**2 / max(groups - 1, 1) + (1 - between) ** 2 / max(rows - 1, 1))
    seen = np.quantile(errors, [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2])
    normal = np.array([-REACH, REACH]) * np.sqrt(np.square(errors).mean())
    widening = stdtrit(freedom, (1 + COVERAGE) / 2) / REACH * ((groups + between) / (groups - between)) ** 0.5
    return np.asarray(widening * (freedom * seen + _NORMAL_FREEDOM * normal) / (freedom + _NORMAL_FREEDOM))
