"""Regression."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from autobayes.errors import InputError
from autobayes.parsing.labels import LabelColumn
from autobayes.parsing.numbers import NumberFormat
from autobayes.tasks.metric import Labels, Predictions
from autobayes.tasks.regression.gaussian import COVERAGE, GaussianHead
from autobayes.tasks.regression.intervals import ConformalIntervals
from autobayes.tasks.task import Task

if TYPE_CHECKING:
    from autobayes.figures import Chart

_COLUMNS = ("prediction", "lower", "upper")
_WILD_SHARE = 0.5


class Regression(Task, frozen=True):
    """Labels are standardised in double precision, so that their units and their level do not matter."""

    node = "gaussian"
    metrics = ("rmse", "mae", "r2", "coverage")
    head_type = GaussianHead
    calibration_type = ConformalIntervals
    meta_learner = "average"  # Weights that are tuned to a few groups' offsets do not carry over.
    estimator_type = "regressor"

    centre: float
    spread: float
    format: NumberFormat = NumberFormat()

    @classmethod
    def recognises(cls, column: LabelColumn) -> bool:
        return column.has_fractions

    @classmethod
    def settle(cls, column: LabelColumn) -> Self:
        numbers = column.numbers()
        known = numbers[~np.isnan(numbers)]
        if len(known) < 2:
            raise InputError(f"The label {column.name!r} is known for {len(known)} sample(s); regression needs more.")
        if known.min() == known.max():
            raise InputError(f"The label {column.name!r} is constant, at {known[0]:g}, so there is nothing to predict.")
        largest = np.abs(known).max()  # Squares of the labels themselves may overflow.
        return cls(
            centre=largest * (known / largest).mean(), spread=largest * (known / largest).std(), format=column.format
        )

    def encode(self, column: LabelColumn) -> Labels:
        return self._standardised(column.numbers(self.format))

    def _standardised(self, values: NDArray[Any]) -> NDArray[np.float64]:
        return np.asarray((values - self.centre) / self.spread)

    def notes(self, column: LabelColumn, y: Labels) -> list[str]:
        squares = np.nan_to_num(y) ** 2
        wildest = np.argsort(-squares)[: np.isfinite(y).sum() // 100]
        if squares[wildest].sum() <= _WILD_SHARE * squares.sum():
            return []
        return [
            f"Warning: one row in a hundred holds over half of the variance of {column.name!r}, with values such as "
            f"{self.values(y[wildest[:1]])[0]:g}. Empty any that stand for a missing value, or transform the label."
        ]

    def decoded(self, y: Labels, p: Predictions) -> tuple[Labels, Predictions]:
        return self.values(y), self.values(p)

    def values(self, y: Labels) -> NDArray[Any]:
        return y.astype(np.float64) * self.spread + self.centre

    def given(self, column: LabelColumn, y: Labels) -> NDArray[Any]:
        return column.numbers(self.format)

    def columns(self, p: Predictions) -> dict[str, NDArray[Any]]:
        return dict(zip(_COLUMNS, self.values(p).T, strict=True))

    def outputs(self, p: Tensor) -> dict[str, Tensor]:
        spread, centre = (torch.tensor([value], dtype=torch.float64) for value in (self.spread, self.centre))
        return dict(zip(_COLUMNS, (p.double() * spread + centre).unbind(1), strict=True))

    @property
    def unit(self) -> float:
        return self.spread

    @property
    def facts(self) -> dict[str, Any]:
        return {"coverage": COVERAGE}

    def from_estimator(self, estimator: Any, x: Any) -> Predictions:
        """With intervals of no width, which the stack then sizes."""
        return np.repeat(self._standardised(super().from_estimator(estimator, x)), len(_COLUMNS), 1)

    def guess(self, y: Labels) -> Predictions:
        ends = np.quantile(y, [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2])
        return np.broadcast_to([y.mean(), *ends], (len(y), len(_COLUMNS)))

    @property
    def description(self) -> str:
        return "a number"

    def charts(self, y: Labels, p: Predictions) -> Iterable["Chart"]:
        from autobayes.tasks.regression.charts import charts

        return charts(*self.decoded(y, p))
