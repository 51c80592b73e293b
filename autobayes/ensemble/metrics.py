"""The scores that a search can aim at."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autobayes.data.cells import fold_name
from autobayes.errors import InputError

Labels = NDArray[np.int64]
Probabilities = NDArray[np.floating[Any]]
Rows = NDArray[np.bool_] | slice
Statistic = Callable[[Rows], float]


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    score: Callable[[Labels, Probabilities], float]
    is_fraction: bool = True
    """Whether it runs from 0 to 1, with 1 best. Otherwise it is a loss."""
    balanced: bool = False
    """Whether each class counts the same, however rare."""
    prior_powers: tuple[float, ...] = (0.0,)
    """Probabilities are divided by the class prior to the best of these powers, to move the decisions."""
    within_blocks: Callable[[Labels, Probabilities, Labels], float] | None = None
    """For a metric that compares rows with one another: its value when only the rows of one block are compared."""

    def statistic(self, y: Labels, p: Probabilities, block: Labels | None = None) -> Statistic:
        """The score of any of the rows, where each `block` of them was answered by a model of its own.

        Those models' scales differ, and against the grain: the one that was calibrated without the hardest groups is
        the surest of them. So rows are ranked within their block, unless most blocks have one class only.
        """
        if (within := self.within_blocks) and block is not None:
            classes = np.bincount(np.unique(block * p.shape[1] + y) // p.shape[1])
            if (classes[block] > 1).mean() > 0.5:
                return lambda rows: within(y[rows], p[rows], block[rows])
        return lambda rows: self.score(y[rows], p[rows])

    def selection_loss(self, y: Labels, p: Probabilities) -> float:
        """The metric's error plus half the Brier score, which tells apart models that few rows cannot."""
        weights = 1 / np.bincount(y)[y] if self.balanced else None
        score = self.score(y, p)
        return float(
            np.nan_to_num(1 - score if self.is_fraction else score) + np.average(brier(y, p), weights=weights) / 2
        )


def brier(y: Labels, p: Probabilities) -> Probabilities:
    """Each row's squared distance from the truth."""
    return np.asarray(np.einsum("nc,nc->n", p, p) - 2 * p[np.arange(len(y)), y] + 1)


def _accuracy(y: Labels, p: Probabilities) -> float:
    return float((p.argmax(1) == y).mean())


def _balanced_accuracy(y: Labels, p: Probabilities) -> float:
    from sklearn.metrics import recall_score

    return float(recall_score(y, p.argmax(1), labels=np.unique(y), average="macro"))


def _macro_f1(y: Labels, p: Probabilities) -> float:
    from sklearn.metrics import f1_score

    return float(f1_score(y, p.argmax(1), labels=np.unique(y), average="macro"))


def _auroc(y: Labels, p: Probabilities, block: Labels | None = None) -> float:
    """The mean over the classes of the share of pairs, of one of its rows and another, that are ranked rightly.

    NaN when only one class occurs.
    """
    from scipy.stats import rankdata

    right, pairs = np.zeros((2, p.shape[1]))
    for rows in [slice(None)] if block is None else (block == b for b in np.unique(block)):
        labels, own = y[rows], np.bincount(y[rows], minlength=p.shape[1])
        ranks = rankdata(p[rows], axis=0)[np.arange(len(labels)), labels]
        right += np.bincount(labels, ranks, len(own)) - own * (own + 1) / 2
        pairs += own * (len(labels) - own)
    return float(np.mean(right[pairs > 0] / pairs[pairs > 0])) if pairs.any() else np.nan


def _log_loss(y: Labels, p: Probabilities) -> float:
    return float(-np.log(p[np.arange(len(y)), y].clip(1e-7)).mean())


ACCURACY = Metric("accuracy", "accuracy", _accuracy)
METRICS = {
    metric.name: metric
    for metric in (
        ACCURACY,
        Metric("balanced_accuracy", "balanced accuracy", _balanced_accuracy, balanced=True, prior_powers=(1.0,)),
        Metric("macro_f1", "macro F1", _macro_f1, balanced=True, prior_powers=(0.5, 0.0, 0.25, 0.75, 1.0)),
        Metric("auroc", "AUROC", _auroc, balanced=True, within_blocks=_auroc),
        Metric("log_loss", "log loss", _log_loss, is_fraction=False),
    )
}
_SCIKIT_LEARN_NAMES = {"f1_macro": "macro_f1", "roc_auc": "auroc", "neg_log_loss": "log_loss"}


def find_metric(name: str) -> Metric:
    folded = fold_name(name)
    if (metric := METRICS.get(_SCIKIT_LEARN_NAMES.get(folded, folded))) is None:
        raise InputError(f"There is no metric {name!r}. Use one of: {', '.join(METRICS)}.")
    return metric


def class_prior(y: Labels, n_classes: int) -> Probabilities:
    """Each class's share. An absent class gets the largest, so that dividing by the prior cannot favour it."""
    counts = np.bincount(y, minlength=n_classes)
    return (np.where(counts, counts, counts.max()) / len(y)).astype(np.float32)


def shifted(p: Probabilities, prior: Probabilities, power: float) -> Probabilities:
    p = p / prior**power
    normalised: Probabilities = p / p.sum(1, keepdims=True)
    return normalised


def calibration(confidence: Probabilities, is_right: NDArray[np.bool_], bins: int = 15) -> NDArray[np.float64]:
    """The share of the rows, the mean confidence and the accuracy in each equal stretch of confidence that has rows."""
    place = np.minimum((confidence * bins).astype(int), bins - 1)
    rows, stated, right = (np.bincount(place, weights, bins) for weights in (None, confidence, is_right))
    used = rows > 0
    return np.stack([rows[used] / len(place), stated[used] / rows[used], right[used] / rows[used]])


def calibration_error(confidence: Probabilities, is_right: NDArray[np.bool_]) -> float:
    """ECE: the mean gap between confidence and accuracy."""
    share, stated, right = calibration(confidence, is_right)
    return float(share @ np.abs(stated - right))
