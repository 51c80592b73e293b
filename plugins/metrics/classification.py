"""Scores of decisions among classes, and the log loss."""

import math
from abc import abstractmethod

import numpy as np

from autobayes import ClassMetric, Labels, Predictions, Shares, Statistic


class Accuracy(ClassMetric):
    title = "accuracy"

    def score(self, y: Labels, p: Predictions) -> float:
        return self.statistic(y, p)(slice(None))

    def statistic(self, y: Labels, p: Predictions, fold: Labels | None = None) -> Statistic:
        is_right = self.decide(p) == y
        return lambda rows: float(is_right[rows].mean())


class _ShareOfRows(ClassMetric):
    """For each class against the rest. It is the positive class's or, without one, the mean over those that occur."""

    @staticmethod
    @abstractmethod
    def fraction(hits: Labels, true: Labels, called: Labels, rows: int) -> tuple[Labels, Labels]:
        """The numerator and the denominator, from each class's right calls, its rows, and all its calls."""

    def shares(self, y: Labels, p: Predictions) -> Shares:
        size, called = p.shape[1], self.decide(p)
        hit = np.where(called == y, y, size)

        def of(rows: Labels | slice) -> tuple[Labels, Labels]:
            hits, true, calls = (np.bincount(codes[rows], minlength=size)[:size] for codes in (hit, y, called))
            return self.fraction(hits, true, calls, int(true.sum()))

        return of

    def score(self, y: Labels, p: Predictions) -> float:
        return self.statistic(y, p)(slice(None))

    def statistic(self, y: Labels, p: Predictions, fold: Labels | None = None) -> Statistic:
        shares = self.shares(y, p)

        def of(rows: Labels | slice) -> float:
            part, whole = shares(rows)
            if self.positive is not None:
                return float(part[self.positive] / whole[self.positive]) if whole[self.positive] else math.nan
            occurs = np.bincount(y[rows], minlength=len(whole)) > 0
            return float((part / whole.clip(1))[occurs].mean())

        return of

    def basis(self, y: Labels, p: Predictions) -> Labels:
        if self.positive is None:
            return super().basis(y, p)
        true, called = y == self.positive, self.decide(p) == self.positive
        return self.fraction((true & called) * 1, true * 1, called * 1, 1)[1] > 0


class Sensitivity(_ShareOfRows):
    title = "sensitivity"
    is_aim, has_positive = False, True

    @staticmethod
    def fraction(hits: Labels, true: Labels, called: Labels, rows: int) -> tuple[Labels, Labels]:
        return hits, true


class Specificity(_ShareOfRows):
    title = "specificity"
    is_aim, has_positive = False, True

    @staticmethod
    def fraction(hits: Labels, true: Labels, called: Labels, rows: int) -> tuple[Labels, Labels]:
        return rows - true - called + hits, rows - true


class Precision(_ShareOfRows):
    title = "precision"
    is_aim, has_positive = False, True

    @staticmethod
    def fraction(hits: Labels, true: Labels, called: Labels, rows: int) -> tuple[Labels, Labels]:
        return hits, called


class BalancedAccuracy(Sensitivity):
    title = "balanced accuracy"
    is_aim, has_positive = True, False
    balanced, prior_powers = True, (1.0,)


class MacroF1(_ShareOfRows):
    title = "macro F1"
    balanced, prior_powers = True, (0.5, 0.0, 0.25, 0.75, 1.0)

    @staticmethod
    def fraction(hits: Labels, true: Labels, called: Labels, rows: int) -> tuple[Labels, Labels]:
        return 2 * hits, true + called


class LogLoss(ClassMetric):
    title = "log loss"
    greater_is_better, bounds, digits = False, (0, math.inf), ".3f"

    def score(self, y: Labels, p: Predictions) -> float:
        return float(-np.log(p[np.arange(len(y)), y].clip(1e-7), dtype=np.float64).mean())
