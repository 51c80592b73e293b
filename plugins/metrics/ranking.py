"""Scores of how well each class's probability ranks its own rows above the others."""

import math
from abc import abstractmethod
from functools import cached_property

import numpy as np

from autobayes import ClassMetric, Labels, Predictions, Statistic


class _Ranking:
    """The rows are sorted once, so that a jackknife can score any of them by counting."""

    def __init__(self, y: Labels, scores: Predictions, fold: Labels) -> None:
        """`scores` are (classes, rows), and `y` says which is each row's own, if any is. Folds are ranked apart."""
        self.fold, self.order = fold, scores.argsort(1)
        if fold.any():
            self.order = np.take_along_axis(self.order, fold[self.order].argsort(1, kind="stable"), 1)
        ordered, starts = np.take_along_axis(scores, self.order, 1), np.ones(scores.shape, bool)
        starts[:, 1:] = (ordered[:, 1:] != ordered[:, :-1]) | (np.diff(np.sort(fold)) > 0)
        own = np.flatnonzero(y[self.order] == np.arange(len(scores))[:, None])
        edges = np.append(np.flatnonzero(starts), starts.size)
        tie = np.searchsorted(edges, own, "right") - 1
        self.rows, self.classes = self.order.ravel()[own], own // len(y)
        """The rows that have a score of their own, by class and then from the lowest."""
        self.low, self.high = edges[tie], edges[tie + 1]

    def below(self, kept: Labels) -> tuple[Labels, Labels]:
        """For each of those rows, how many kept ones score lower, and how many no higher."""
        counts = np.append(0, kept[self.order].cumsum())
        earlier = self.classes * kept.sum()
        return counts[self.low] - earlier, counts[self.high] - earlier

    def by_class(self, values: Labels) -> Labels:
        return np.bincount(self.classes, values, len(self.order))

    @cached_property
    def first_of_tie(self) -> Labels:
        return np.searchsorted(self.low, self.low)


class _RankMetric(ClassMetric):
    """Of the positive class or, without one, the mean over the classes. NaN when only one class occurs."""

    balanced = ranks = has_positive = True

    @abstractmethod
    def fraction(self, ranking: _Ranking, kept: Labels) -> tuple[Labels, Labels]:
        """Each class's numerator and denominator."""

    def score(self, y: Labels, p: Predictions) -> float:
        return self.statistic(y, p)(slice(None))

    def statistic(self, y: Labels, p: Predictions, fold: Labels | None = None) -> Statistic:
        own, scores = (y, p.T) if self.positive is None else (y - self.positive, p.T[[self.positive]])
        ranking = _Ranking(own, np.ascontiguousarray(scores), fold if self.by_fold and fold is not None else 0 * y)

        def of(rows: Labels | slice) -> float:
            kept = np.zeros(len(y), bool)
            kept[rows] = True
            part, whole = self.fraction(ranking, kept)
            return float(np.mean(part[whole > 0] / whole[whole > 0])) if whole.any() else math.nan

        return of


class AUROC(_RankMetric):
    """The share of the pairs, of one of the class's rows and another, that are ranked rightly."""

    title = "AUROC"

    def fraction(self, ranking: _Ranking, kept: Labels) -> tuple[Labels, Labels]:
        counted, fold = kept[ranking.rows], ranking.fold[ranking.rows]
        sizes = np.bincount(ranking.fold, kept)
        cell = ranking.classes * len(sizes) + fold
        alike = np.bincount(cell, counted)[cell]
        beaten = np.add(*ranking.below(kept)) / 2 - (sizes.cumsum() - sizes)[fold] - alike / 2
        return ranking.by_class(counted * beaten), ranking.by_class(counted * (sizes[fold] - alike))


class AUROCWithinFolds(AUROC):
    """The folds' scales differ, and against the grain: the model that never saw the hardest groups is the surest."""

    title = "AUROC within folds"
    is_aim, by_fold = False, True


class AveragePrecision(_RankMetric):
    """The mean, over the class's rows, of the precision at a threshold that just takes that row in."""

    title = "average precision"

    def fraction(self, ranking: _Ranking, kept: Labels) -> tuple[Labels, Labels]:
        counted = kept[ranking.rows]
        alike = ranking.by_class(counted)
        hits = alike.cumsum()[ranking.classes] - np.append(0, counted.cumsum())[ranking.first_of_tie]
        precision = hits / (kept.sum() - ranking.below(kept)[0]).clip(1)
        return ranking.by_class(counted * precision), alike * (alike < kept.sum())

    def basis(self, y: Labels, p: Predictions) -> Labels:
        return super().basis(y, p) if self.positive is None else y == self.positive
