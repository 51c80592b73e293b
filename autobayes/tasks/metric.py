"""The contract for a metric."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from autobayes.errors import InputError
from autobayes.parsing.cells import fold_name
from autobayes.plugin import Plugin
from autobayes.registry import Registry

Labels = NDArray[Any]
"""One for each row: a code for a discrete label, and otherwise a number."""
Predictions = NDArray[np.floating[Any]]
"""(rows, columns). The first columns are the label's expected embedding, such as class probabilities or a mean."""
Selection = NDArray[np.bool_] | NDArray[np.int64] | slice
Statistic = Callable[[Selection], float]
Shares = Callable[[Selection], tuple[NDArray[Any], NDArray[Any]]]
"""Of any of the rows: for each class, how many of them a score counts, and out of how many."""


class Metric(Plugin, ABC):
    """A score of predictions. `tasks` says which it is for."""

    title: ClassVar[str]
    greater_is_better: ClassVar[bool] = False
    bounds: ClassVar[tuple[float, float]] = (0, math.inf)
    """A metric that runs from 0 to 1 is shown in percent."""
    digits: ClassVar[str] = "#.4g"
    is_aim: ClassVar[bool] = True
    """Whether a search can aim at it. Otherwise it is only reported."""
    by_fold: ClassVar[bool] = False
    """Whether it compares rows only within their fold, and so is reported only where there are folds."""

    @abstractmethod
    def score(self, y: Labels, p: Predictions) -> float:
        """Of labels and predictions in the user's units. NaN where it is undefined."""

    def error(self, y: Labels, p: Predictions) -> float:
        """What ranks trials within one fold: at least 0, and less for the better."""
        return 1 - self.score(y, p) if self.greater_is_better else self.score(y, p)

    def statistic(self, y: Labels, p: Predictions, fold: NDArray[np.int64] | None = None) -> Statistic:
        """The score of any of the rows, where each `fold` of them was answered by a model of its own."""
        return lambda rows: self.score(y[rows], p[rows])

    def shares(self, y: Labels, p: Predictions) -> Shares:
        """For a metric that is also reported for each class."""
        raise NotImplementedError

    def basis(self, y: Labels, p: Predictions) -> NDArray[np.bool_]:
        """The rows that the score is a share of. Its interval is never narrower than so many allow."""
        return np.ones(len(y), bool)

    @property
    def name(self) -> str:
        return METRICS.name_of(type(self))

    @property
    def is_fraction(self) -> bool:
        return self.bounds == (0, 1)

    @property
    def sign(self) -> int:
        """Times a score, it gives a number that is greater for the better."""
        return 1 if self.greater_is_better else -1

    def text(self, value: float | None, like: float | None = None) -> str:
        """Scores near 100% get a second decimal, as do the bounds of their intervals."""
        if value is None:
            return "undefined"
        if self.is_fraction:
            return f"{value:.{2 if (like or value) > 0.98 else 1}%}"
        return f"{value:,.0f}" if 999.9 <= abs(value) < 1e12 else format(value, self.digits)


METRICS: Registry[Metric] = Registry("metric", Metric)
register_metric = METRICS.register

_SCIKIT_LEARN_NAMES = {
    "f1_macro": "macro_f1",
    "roc_auc": "auroc",
    "neg_log_loss": "log_loss",
    "neg_root_mean_squared_error": "rmse",
    "neg_mean_absolute_error": "mae",
}


def find_metric(name: str) -> Metric:
    """By its own name, in any letter case, or by scikit-learn's."""
    known = {fold_name(own): metric for own, metric in METRICS.available().items()}
    if (metric := known.get(fold_name(name)) or known.get(_SCIKIT_LEARN_NAMES.get(fold_name(name), ""))) is None:
        aims = (own for own, metric in METRICS.available().items() if metric.is_aim)
        raise InputError(f"There is no metric {name!r}. Use one of: {', '.join(aims)}.")
    return metric()
