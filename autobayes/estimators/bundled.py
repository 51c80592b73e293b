"""The estimators for classes and for numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin

from autobayes.estimators.base import AutoBayesEstimator


class AutoBayesClassifier(ClassifierMixin, AutoBayesEstimator):  # type: ignore[misc]
    """Searches Bayesian graphs for a classifier that works on groups that it was not trained on.

    The parameters are those of `AutoBayesEstimator`. The `metric` is "accuracy", "balanced_accuracy", "macro_f1",
    "auroc" or "log_loss". `classes_` has the labels, in the order of the columns of `predict_proba`.
    """

    task = "classification"

    @property
    def classes_(self) -> NDArray[Any]:
        task = self.predictor_.manifest.task
        return task.values(np.arange(task.size))

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Calibrated probabilities, with a column for each of `classes_`."""
        p = self._predictions(X).astype(np.float64)
        p /= p.sum(1, keepdims=True)
        return p

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. As in `fit`, y may name a column of X."""
        return float(ClassifierMixin.score(self, X, self._labels(X, y), sample_weight))


class AutoBayesRegressor(RegressorMixin, AutoBayesEstimator):  # type: ignore[misc]
    """Searches Bayesian graphs for a regressor that works on groups that it was not trained on.

    The parameters are those of `AutoBayesEstimator`. The `metric` is "rmse", "mae" or "r2".
    """

    task = "regression"

    def predict_interval(self, X: Any) -> NDArray[np.float64]:
        """(rows, 2): the lower and upper end of each row's 90% interval, calibrated on held-out groups."""
        p = self._predictions(X)
        return self.predictor_.manifest.task.values(p[:, 1:])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R2. As in `fit`, y may name a column of X."""
        return float(RegressorMixin.score(self, X, self._labels(X, y), sample_weight))
