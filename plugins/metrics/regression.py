"""Scores of a predicted mean and its interval, which are the three columns of `p`."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autobayes import Labels, Metric, Predictions


def _root_mean_square(values: NDArray[Any]) -> float:
    """Even where the squares themselves would overflow."""
    largest = float(np.abs(values).max()) or 1.0
    return largest * math.sqrt(np.square(values / largest).mean())


class RMSE(Metric):
    title = "RMSE"
    tasks = ("regression",)

    def score(self, y: Labels, p: Predictions) -> float:
        return _root_mean_square(y - p[:, 0])


class MAE(Metric):
    title = "MAE"
    tasks = ("regression",)

    def score(self, y: Labels, p: Predictions) -> float:
        return float(np.abs(y - p[:, 0]).mean())


class R2(Metric):
    title = "R2"
    tasks = ("regression",)
    greater_is_better, bounds, digits = True, (-math.inf, 1), ".3f"

    def score(self, y: Labels, p: Predictions) -> float:
        return math.nan if y.min() == y.max() else 1 - (self.error(y, p) / _root_mean_square(y - y.mean())) ** 2

    def error(self, y: Labels, p: Predictions) -> float:
        """One fold's own variance says nothing of a trial."""
        return _root_mean_square(y - p[:, 0])


class Coverage(Metric):
    """The share of the labels that lie inside their intervals. Wider ones would always raise it."""

    title = "interval coverage"
    tasks = ("regression",)
    greater_is_better, bounds, is_aim = True, (0, 1), False

    def score(self, y: Labels, p: Predictions) -> float:
        return float(((p[:, 1] <= y) & (y <= p[:, 2])).mean())
