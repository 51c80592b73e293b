"""Scores of class probabilities."""

import math

import numpy as np

from autobayes import ClassMetric, Labels, Predictions, Statistic


class Accuracy(ClassMetric):
    title = "accuracy"

    def score(self, y: Labels, p: Predictions) -> float:
        return float((p.argmax(1) == y).mean())

    def statistic(self, y: Labels, p: Predictions, block: Labels | None = None) -> Statistic:
        is_right = p.argmax(1) == y
        return lambda rows: float(is_right[rows].mean())


class BalancedAccuracy(ClassMetric):
    title = "balanced accuracy"
    balanced, prior_powers = True, (1.0,)

    def score(self, y: Labels, p: Predictions) -> float:
        from sklearn.metrics import recall_score

        return float(recall_score(y, p.argmax(1), labels=np.unique(y), average="macro"))


class MacroF1(ClassMetric):
    title = "macro F1"
    balanced, prior_powers = True, (0.5, 0.0, 0.25, 0.75, 1.0)

    def score(self, y: Labels, p: Predictions) -> float:
        from sklearn.metrics import f1_score

        return float(f1_score(y, p.argmax(1), labels=np.unique(y), average="macro"))


class AUROC(ClassMetric):
    title = "AUROC"
    balanced = True

    def score(self, y: Labels, p: Predictions) -> float:
        return _auroc(y, p)

    def statistic(self, y: Labels, p: Predictions, block: Labels | None = None) -> Statistic:
        """Rows are ranked within their block, unless most blocks have one class only.

        The blocks' scales differ, and against the grain: the model that was calibrated without the hardest groups
        is the surest of them.
        """
        if block is not None:
            classes = np.bincount(np.unique(block * p.shape[1] + y) // p.shape[1])
            if (classes[block] > 1).mean() > 0.5:
                return lambda rows: _auroc(y[rows], p[rows], block[rows])
        return super().statistic(y, p)


class LogLoss(ClassMetric):
    title = "log loss"
    greater_is_better, bounds, digits = False, (0, math.inf), ".3f"

    def score(self, y: Labels, p: Predictions) -> float:
        return float(-np.log(p[np.arange(len(y)), y].clip(1e-7)).mean())


def _auroc(y: Labels, p: Predictions, block: Labels | None = None) -> float:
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
