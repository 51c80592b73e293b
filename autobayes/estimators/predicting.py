"""What a fitted estimator says of new rows."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from autobayes.data.files import as_samples
from autobayes.data.samples import Samples
from autobayes.ensemble.applying import per_group
from autobayes.ensemble.predictor import Predictor
from autobayes.ensemble.streaming import Stream
from autobayes.errors import InputError
from autobayes.estimators.inputs import name_of_values, with_columns
from autobayes.parsing.labels import LabelColumn, as_column
from autobayes.tasks.objective import Objective


class Predicting(BaseEstimator):  # type: ignore[misc]
    predictor_: Predictor
    n_features_in_: int

    def _samples(self, X: Any) -> Samples:
        manifest = self.predictor_.manifest
        return as_samples(X, [*manifest.targets(), *manifest.inputs.text_columns], manifest.inputs)

    def predict_frame(self, X: Any) -> pd.DataFrame:
        """What `autobayes predict` writes, which says where each row came from, such as its file and its onset."""
        check_is_fitted(self)
        predictor, samples = self.predictor_, self.predictor_.manifest.conformed(self._samples(X))
        answers, scores = predictor.manifest.task.answers(predictor.predict(samples.x)), predictor.ood_scores(samples.x)
        return pd.DataFrame(
            answers | samples.index | {"ood_score": scores, "is_ood": scores > predictor.ood.own.threshold}
        )

    def predict(self, X: Any) -> NDArray[Any]:
        p, task = self._predictions(X), self.predictor_.manifest.task
        return task.values(task.point(p))

    def score(self, X: Any, y: Any) -> float:
        """By the task's headline metric, with its sign turned if less is better."""
        p, task = self._predictions(X), self.predictor_.manifest.task
        labels, headline = task.encode(LabelColumn("y", as_column(self._labels(X, y), "y", len(p)))), Objective.of(task)
        return headline.metric.sign * headline.score(labels, p)

    def _predictions(self, X: Any) -> NDArray[np.float32]:
        check_is_fitted(self)
        return self.predictor_.predict(self._measurements(X))

    def _labels(self, X: Any, y: Any) -> Any:
        """As in `fit`, y may name a column of X."""
        if not isinstance(y, str):
            return y
        return self.predictor_.manifest.conformed(self._samples(X), y).column(y)[1]

    def ood_score(self, X: Any, detector: str | None = None) -> NDArray[np.float64]:
        """Higher for a more unusual row. `detector` names another than the run's own, such as "react+knn"."""
        check_is_fitted(self)
        return self.predictor_.ood_scores(self._measurements(X), self.predictor_.ood.fitted(detector)).astype(
            np.float64
        )

    def is_ood(self, X: Any, detector: str | None = None) -> NDArray[np.bool_]:
        """Whether each row scores above the threshold that accepts 95% of the rows of held-out groups."""
        return self.ood_score(X, detector) > self.predictor_.ood.fitted(detector).threshold

    def _measurements(self, X: Any) -> Any:
        manifest = self.predictor_.manifest
        x, wanted = manifest.conformed(self._samples(X)).x, self.n_features_in_
        if manifest.inputs.modality == "table" and isinstance(x, np.ndarray) and x.ndim == 2 and x.shape[1] != wanted:
            raise InputError(
                f"X has {x.shape[1]} features, but {type(self).__name__} is expecting {wanted} features as input."
            )
        return x

    def predict_groups(self, X: Any, groups: Any) -> pd.DataFrame:
        """One decision for each group, from all of its rows. `groups` is one value a row, or the name of a column."""
        check_is_fitted(self)
        samples, manifest = self._samples(X), self.predictor_.manifest
        name = groups if isinstance(groups, str) else name_of_values(groups, "group", samples)
        samples = manifest.conformed(with_columns(samples, {name: groups}), name)
        pooled = per_group(self.predictor_, samples, self.predictor_.predict(samples.x), name)
        own = np.asarray(samples.column(name)[1])[[rows[0] for rows in pooled.places]]
        decisions = manifest.task.answers(pooled.p) | {"rows": list(map(len, pooled.places))}
        return pd.DataFrame({pooled.column: own} | decisions)

    def stream(self) -> Stream:
        """For one group's rows as they arrive: `stream.update(row)` answers each from it and the earlier ones."""
        check_is_fitted(self)
        return Stream(self.predictor_)
