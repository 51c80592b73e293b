"""The estimators for classes and for numbers."""

import copy
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from autobayes.estimators.base import AutoBayesEstimator


class AutoBayesClassifier(ClassifierMixin, AutoBayesEstimator):  # type: ignore[misc]
    """Searches Bayesian graphs for a classifier that works on groups that it was not trained on.

    The parameters are those of `AutoBayesEstimator`. The `metric` is "accuracy", "balanced_accuracy", "macro_f1",
    "auroc", "average_precision" or "log_loss". `classes_` has the labels, in the order of `predict_proba`'s columns.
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

    def with_threshold(
        self, threshold: float | None = None, *, sensitivity: float | None = None, per_group: bool = False
    ) -> Self:
        """A new model that predicts the positive class from this probability on. Its `estimate_` is at that threshold.

        Or give the `sensitivity` to reach on the held-out rows or, with `per_group`, on the groups' decisions.
        """
        check_is_fitted(self)
        model, task = (
            copy.copy(self),
            self.predictor_.deciding(threshold, sensitivity, per_group=per_group).manifest.task,
        )
        model.predictor_ = self.predictor_.rescored(task)
        model.summary_ = model.predictor_.manifest.summary
        model.estimate_ = model.summary_.estimate
        return model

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
