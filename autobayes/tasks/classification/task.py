"""Classification."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from autobayes.errors import InputError, listing
from autobayes.parsing.cells import categorise, places_among, text_of
from autobayes.parsing.labels import UNKNOWN, Codes, LabelColumn, places_by, sorted_levels
from autobayes.plugin import Value
from autobayes.tasks.classification.markov import MarkovChain
from autobayes.tasks.classification.probabilities import (
    FLOOR,
    ClassHead,
    ClassMetric,
    TemperatureScaling,
    as_class_metric,
    brier,
    class_prior,
    shifted,
)
from autobayes.tasks.metric import Labels, Metric, Predictions
from autobayes.tasks.task import Task

if TYPE_CHECKING:
    from autobayes.figures import Chart

MOST_CLASSES = 1000
_MANY_NUMBERS, _MOST_FRACTIONS = 20, 50
_LOPSIDED, _RARE = 0.85, 20
_TEMPERATURES = (0.4, 0.65, 1.0, 1.6, 2.5, 4.0)
_DIRECTIONS = 3
_ABSENCE = re.compile(
    r"(?i)no|none|(no|not|non)[ _-].*|non(target|event).*|false|neg(ative)?|absent|benign|"
    r"healthy.*|normal|controls?|ctrl|hc|rest|baseline|unaffected|survived"
)
_AS_A_NUMBER = "To predict it as a number, give --task regression (AutoBayesRegressor)."


class Classification(Task, frozen=True):
    node = "categorical"
    metrics = ("accuracy",)
    class_metrics = ("sensitivity", "specificity", "precision")
    head_type = ClassHead
    calibration_type = TemperatureScaling
    chain_type = MarkovChain
    usual_mix = "usual_mix"
    shots = "{} of each class labelled"
    storage = torch.float16
    estimator_type = "classifier"
    flows = False

    classes: tuple[Value, ...]
    """In the user's own values."""
    chosen_positive: int | None = None
    threshold: float | None = None
    """The probability of the positive class from which it is predicted. By default the likelier class is."""

    @classmethod
    def recognises(cls, column: LabelColumn) -> bool:
        return not column.has_fractions

    @classmethod
    def settle(cls, column: LabelColumn) -> Self:
        codes, texts, numbers = sorted_levels(column.cells, fold_case=False)
        labelled = int((codes >= 0).sum())
        advice = f" {_AS_A_NUMBER}" * (numbers is not None and len(texts) > 2)
        if len(texts) > max(labelled / 2, 2) or (len(texts) > _MOST_FRACTIONS and column.has_fractions):
            raise InputError(
                f"The label {column.name!r} has {len(texts)} different values in {labelled} rows: this is not "
                f"classification. Choose a column of classes, or cut a continuous one into bins.{advice}"
            )
        if not 2 <= len(texts) <= MOST_CLASSES:
            raise InputError(
                f"The label {column.name!r} has {len(texts)} classes; it needs 2 to {MOST_CLASSES}.{advice}"
            )
        return cls(classes=_classes(column.cells, texts, from_text=column.from_text))

    def encode(self, column: LabelColumn) -> Labels:
        return self._matched(column)[0]

    def _matched(self, column: LabelColumn) -> tuple[Codes, list[str]]:
        """Each row's class or UNKNOWN, and the values that are no class, whose codes follow the classes'."""
        codes, texts = categorise(column.cells, fold_case=False)
        places = places_among(texts, [text_of(value) for value in self.classes])
        strangers = [text for text, place in zip(texts, places, strict=True) if place < 0]
        places[places < 0] = self.size + np.arange(len(strangers))
        return np.append(places, UNKNOWN)[codes], strangers

    def strata(self, y: Labels) -> Codes:
        return y

    def stratum_names(self, count: int) -> Sequence[object]:
        return self.classes

    def notes(self, column: LabelColumn, y: Labels) -> list[str]:
        texts, notes = [text_of(value) for value in self.classes], []
        if self.size > _MANY_NUMBERS and sorted_levels(pd.Series(texts), fold_case=False)[2] is not None:
            notes.append(
                f"Warning: {column.name!r} holds {self.size} numbers, and each is taken as a class. {_AS_A_NUMBER}"
            )
        spellings = Counter(text.casefold() for text in texts)
        if alike := [text for text in texts if spellings[text.casefold()] > 1]:
            notes.append(f"These classes differ only in letter case, and are kept apart: {listing(alike)}.")
        stopped = {text_of(value) for value in column.cells.dropna().unique()} - set(texts)
        if stopped := {text for text in stopped if text.endswith(".")}:
            notes.append(f"These labels are read without their full stop: {listing(map(repr, sorted(stopped)))}.")
        return notes + self._imbalance(y)

    def _imbalance(self, y: Labels) -> list[str]:
        counts = np.bincount(y[y != UNKNOWN], minlength=self.size)
        share, commonest, rarest = counts.max() / counts.sum(), counts.argmax(), counts.argmin()
        if share < _LOPSIDED and counts.max() < _RARE * counts.min():
            return []
        return [
            f"{'Warning: the' if share >= _LOPSIDED else 'The'} classes are imbalanced. Always guessing the majority, "
            f"{self.classes[commonest]!r}, has an accuracy of {share:.1%}, and {self.classes[rarest]!r} has only "
            f"{counts.min()} rows. Under --metric balanced_accuracy, each class counts alike."
        ]

    def group_notes(self, y: Labels, groups: Codes, nuisance: str) -> list[str]:
        known, count = (y != UNKNOWN) & (groups != UNKNOWN), groups.max() + 1
        holders = np.bincount(np.unique(y[known] * count + groups[known]) // count, minlength=self.size)
        if not (lonely := [repr(self.classes[i]) for i in np.flatnonzero(holders <= 1)]):
            return []
        return [
            f"Warning: only one {nuisance} has the class {listing(lonely)}, "
            "so it is always missed when that group is held out."
        ]

    def new_label_notes(self, column: LabelColumn, y: Labels) -> list[str]:
        if not np.isin(y, range(self.size)).any():
            raise InputError(f"No row's {column.name!r} is one of the model's classes: {listing(self.classes)}.")
        if strangers := self._matched(column)[1]:
            return [f"These labels are not among the model's classes, and count as errors: {listing(strangers)}."]
        return []

    @property
    def words(self) -> Collection[str]:
        return [str(value) for value in self.classes]

    def decoded(self, y: Labels, p: Predictions) -> tuple[Labels, Predictions]:
        strangers = int(y.max(initial=0)) + 1 - p.shape[1]
        return y, np.pad(p, ((0, 0), (0, strangers))) if strangers > 0 else p

    def point(self, p: Predictions) -> Labels:
        if self.threshold is None or self.positive is None:
            return np.asarray(p.argmax(1))
        return np.where(p[:, self.positive] >= p.dtype.type(self.threshold), self.positive, 1 - self.positive)

    def values(self, y: Labels) -> NDArray[Any]:
        return np.asarray(np.array(self.classes)[y])

    def given(self, column: LabelColumn, y: Labels) -> NDArray[Any]:
        """As objects if they are text, which takes one pointer a row however long it is."""
        return np.array(self.classes, object)[y] if isinstance(self.classes[0], str) else self.values(y)

    def columns(self, p: Predictions) -> dict[str, NDArray[Any]]:
        written = np.array([str(value) for value in self.classes], object)
        each = {f"p_{value}": column for value, column in zip(self.classes, p.T, strict=True)}
        point = self.point(p)
        return {"prediction": written[point], "confidence": p[np.arange(len(p)), point]} | each

    def outputs(self, p: Tensor) -> dict[str, Tensor]:
        return {"probabilities": p}

    @property
    def facts(self) -> dict[str, Any]:
        return {"labels": self.classes} | ({} if self.threshold is None else self.decision)

    def from_estimator(self, estimator: Any, x: Any) -> Predictions:
        """Margins, and even bare decisions, serve as probabilities, since the stack calibrates them."""
        from scipy.special import softmax

        if not hasattr(estimator, "classes_"):
            raise InputError(f"{type(estimator).__name__} is no classifier: once fitted, it has no classes_.")
        if hasattr(estimator, "predict_proba"):
            own = estimator.predict_proba(x)
        elif hasattr(estimator, "decision_function"):
            margins = estimator.decision_function(x)
            own = softmax(np.c_[-margins, margins] if margins.ndim == 1 else margins, 1)
        else:
            own = np.asarray(estimator.predict(x))[:, None] == estimator.classes_
        p, labels = np.zeros((len(x), self.size)), self.values(np.arange(self.size)).tolist()
        p[:, [labels.index(value) for value in estimator.classes_]] = own
        return p

    @property
    def size(self) -> int:
        return len(self.classes)

    def first_rows(self, y: Labels, count: int, rng: np.random.Generator) -> tuple[Codes, Codes]:
        """So many from the first half of each class's rows, and the second halves."""
        early, late = zip(*(np.split(own, [len(own) // 2]) for own in places_by(y)), strict=True)
        return np.concatenate([rng.permutation(own)[:count] for own in early]), np.concatenate(late)

    def check_known(self, column: LabelColumn) -> None:
        if strangers := self._matched(column)[1]:
            raise InputError(
                f"Training never saw the label {listing(map(repr, strangers))}. The classes are "
                f"{listing(self.classes)}. Use those spellings and their letter case, empty the cells, "
                "or search again with rows of the new class."
            )

    @property
    def positive(self) -> int | None:
        """Of two classes, the later one in order, unless its name says that it is the absence of the other."""
        if self.size != 2 or self.chosen_positive is not None:
            return self.chosen_positive
        first, second = (bool(_ABSENCE.fullmatch(text_of(value))) for value in self.classes)
        return int(first or not second)

    @property
    def reported(self) -> tuple[str, ...]:
        of_positive = self.class_metrics * (self.size == 2)
        return (*self.metrics, "balanced_accuracy", *of_positive, "auroc", "auroc_within_folds", "average_precision")

    @property
    def group_metrics(self) -> tuple[str, ...]:
        return *self.metrics, *(("sensitivity", "specificity", "auroc") if self.size == 2 else ["balanced_accuracy"])

    def metric(self, name: str) -> Metric:
        if isinstance(metric := super().metric(name), ClassMetric):
            metric.decide, metric.positive = self.point, self.positive if metric.has_positive else None
        return metric

    @property
    def decision(self) -> dict[str, Any]:
        return {} if self.positive is None else {"positive": self.classes[self.positive], "threshold": self.threshold}

    def with_positive(self, name: object) -> Self:
        if self.size != 2:
            return super().with_positive(name)
        if (place := places_among([text_of(name)], [text_of(value) for value in self.classes])[0]) < 0:
            raise InputError(f"The positive class {name!r} is not one of the classes: {listing(self.classes)}.")
        return self.model_copy(update={"chosen_positive": int(place)})

    def with_threshold(self, threshold: float) -> Self:
        if self.positive is None:
            return super().with_threshold(threshold)
        if not 0 <= threshold <= 1:
            raise InputError(f"A threshold is a probability from 0 to 1, such as 0.3; got {threshold:g}.")
        return self.model_copy(update={"threshold": threshold})

    def threshold_for(self, sensitivity: float, y: Labels, p: Predictions) -> float:
        if self.positive is None:
            return super().threshold_for(sensitivity, y, p)
        if not 0 < sensitivity <= 1:
            raise InputError(f"A sensitivity is a share from 0 to 1, such as 0.9; got {sensitivity:g}.")
        if not len(scores := np.sort(p[y == self.positive, self.positive])):
            raise InputError(f"No held-out row is of the class {self.classes[self.positive]!r}.")
        least, each = float(scores[-max(1, math.ceil(sensitivity * len(scores) - 1e-9))]), p[:, self.positive]
        below = each[each < least].max(initial=-1)
        rounded = (math.floor(least * 10**digits) / 10**digits for digits in range(3, 50))
        return next((threshold for threshold in rounded if each.dtype.type(threshold) > below), least)

    def guess(self, y: Labels) -> Predictions:
        """Each class's share, and so the commonest class."""
        shares = np.bincount(y, minlength=self.size) / len(y)
        return np.broadcast_to(shares, (len(y), len(shares)))

    def tie_breaker(self, metric: Metric, y: Labels, p: Predictions) -> float:
        """Half the Brier score, which tells apart models that few rows cannot."""
        weights = 1 / np.bincount(y)[y] if as_class_metric(metric).balanced else None
        return float(np.average(brier(y, p), weights=weights)) / 2

    def decided(self, metric: Metric, y: Labels, p: Predictions) -> Predictions:
        return shifted(p, class_prior(y, self.size), as_class_metric(metric).prior_powers[0])

    def mended(self, y: Labels, p: Predictions) -> Predictions:
        """At the best temperature."""
        from scipy.special import softmax

        logs = np.log(p.clip(FLOOR))
        tempered: list[Predictions] = [softmax(logs / t, 1) for t in _TEMPERATURES]
        return min(tempered, key=lambda q: brier(y, q).mean())

    def variety(self, p: Predictions) -> NDArray[np.float64]:
        """Among rows of one class the logits vary little, even in a group that the model gets wrong."""
        logits = np.log(p.clip(1e-5), dtype=np.float64)
        logits -= logits.mean(1, keepdims=True)
        spreads = np.linalg.svd(logits - logits.mean(0), compute_uv=False) / max(len(p) - 1, 1) ** 0.5
        spreads = np.pad(spreads, (0, _DIRECTIONS))
        mix = p.mean(0).clip(1e-5)
        entropy = -(mix * np.log(mix)).sum()
        disagreement = entropy + (p * np.log(p.clip(1e-5))).sum(1).mean()
        directions = min(_DIRECTIONS, p.shape[1] - 1)
        return np.array([*np.log(spreads[:directions] + 0.02), entropy, np.log(max(disagreement, 0) + 1e-3)])

    def is_right(self, y: Labels, p: Predictions) -> NDArray[np.bool_]:
        return np.asarray(self.point(p) == y)

    @property
    def description(self) -> str:
        return f"{self.size} classes"

    def telltale(self, p: Predictions) -> tuple[str, NDArray[Any]]:
        return "Predictive entropy, nats", torch.special.entr(torch.tensor(p)).sum(1).numpy()

    def charts(self, y: Labels, p: Predictions) -> Iterable["Chart"]:
        from autobayes.tasks.classification.charts import charts

        return charts(y, p, self.point(p), self.classes, self.positive)


def _classes(column: "pd.Series[Any]", texts: list[str], *, from_text: bool) -> tuple[Value, ...]:
    own = {text_of(value): value.item() if isinstance(value, np.generic) else value for value in column.unique()[::-1]}
    originals = [own[text] for text in texts]
    if all(isinstance(value, bool | int | float) for value in originals):
        return tuple(originals)
    if not all(isinstance(value, str) for value in originals):
        return tuple(texts)
    if from_text and set(texts) == {"True", "False"}:
        return tuple(text == "True" for text in texts)
    if from_text and all(re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d{1,15})?", value) for value in originals):
        numbers = tuple(float(value) if "." in value else int(value) for value in originals)
        return numbers if len(set(numbers)) == len(numbers) else tuple(originals)
    return tuple(originals)
