"""Estimate with intervals over groups."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

from autobayes.evaluation.jackknife import Jackknife, interval
from autobayes.evaluation.results import ClassScores, Estimate, Gain, GroupScore, Interval, Score
from autobayes.parsing.labels import Codes, places_by
from autobayes.tasks.metric import Labels, Metric, Predictions, Selection
from autobayes.tasks.objective import Objective
from autobayes.tensors.noise import sample_of

_JACKKNIFED_CELLS, _JACKKNIFED_ROWS = 2**18, 2000
_MANY_GROUPS = 40
_FEWEST_ROWS_OF_WORST = 10
_EVEN_SCALES: dict[Interval, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    (0, 1): (lambda shares: np.arcsin(np.sqrt(shares)), lambda angles: np.sin(np.clip(angles, 0, np.pi / 2)) ** 2),
    (0, np.inf): (np.cbrt, lambda roots: np.maximum(roots, 0) ** 3),
}
"""By a metric's bounds: to a scale on which groups' scores are about normal, and back."""


def estimate(
    objective: Objective,
    y: Labels,
    p: Predictions,
    unit: Codes,
    groups: Sequence[str] = (),
    fold: Codes | None = None,
    row: Codes | None = None,
    only: Collection[str] | None = None,
) -> Estimate:
    """`unit` is each row's independent unit. Where `groups` are named, it is a place among them, or -1.

    `fold` says which model answered each row, if there were several, and `row` which are repeats of one another.
    With `only`, no other metric is scored beside the headline and the aim.
    """
    task, headline = objective.task, objective.headline.metric
    first = np.ones(len(y), bool) if row is None else ~pd.Index(row).duplicated()
    scorer = _Scorer(objective, *task.decoded(y, p), unit, fold, first)
    guesses = task.decoded(y, task.guess(y))[1]
    scores = {
        each.metric.name: scorer.score(each.metric, guesses)
        for each in objective.reported
        if only is None or each.metric.name in (*only, headline.name, objective.metric.name)
    }
    scored = group_scores(objective.headline, y, p, unit, groups, first) if groups else []
    sizeable = [group for group in scored if group.rows >= _FEWEST_ROWS_OF_WORST] or scored
    return Estimate(
        metric=objective.metric.name,
        scores={name: score for name, score in scores.items() if score},
        rows=int(first.sum()),
        groups=len(scored),
        worst_group=min(sizeable, key=lambda group: headline.sign * group.score, default=None),
        group_range=group_range(headline, [group.score for group in scored]),
        classes=tuple(scorer.by_class()),
        **task.decision,
    )


class _Scorer:
    """Of labels and predictions as metrics get them."""

    def __init__(
        self, objective: Objective, y: Labels, p: Predictions, unit: Codes, fold: Codes | None, first: NDArray[np.bool_]
    ) -> None:
        self.task, self.y, self.p, self.unit, self.fold, self.first = objective.task, y, p, unit, fold, first
        self.some = sample_of(np.arange(len(y)), max(_JACKKNIFED_CELLS // p.shape[1], _JACKKNIFED_ROWS), 0)
        """Of very many rows, a sample gives the standard errors, which can only widen the intervals."""
        self.is_sampled = len(self.some) < len(y)
        self.some = self.some if self.is_sampled else np.arange(len(y))
        self.jackknife = Jackknife(unit[self.some])

    def score(self, metric: Metric, guesses: Predictions) -> Score | None:
        y, p, fold, some = self.y, self.p, self.fold, self.some
        if metric.by_fold and (fold is None or fold.min() == fold.max()):
            return None
        statistic = metric.statistic(y, p, fold)
        if np.isnan(value := statistic(slice(None))):
            return None if metric.by_fold else Score(value=None)
        if self.is_sampled:
            statistic = metric.statistic(y[some], p[some], None if fold is None else fold[some])
        basis = metric.basis(y, p)
        spread = (
            self.jackknife.error(statistic),
            self.jackknife.multiplier(basis[some]),
            int((basis & self.first).sum()),
        )
        guessing = metric.score(y, guesses) if metric.is_aim else None
        return Score(value=value, interval=interval(metric, value, *spread), guessing=guessing)

    def by_class(self) -> Iterator[ClassScores]:
        scores = {name: self._of_each_class(self.task.metric(name)) for name in self.task.class_metrics}
        if not scores:
            return
        names = self.task.stratum_names(self.task.size)
        for rows in places_by(self.y):
            if (code := self.y[rows[0]]) < len(names):
                own = {name: each[code] for name, each in scores.items()}
                groups = len(pd.unique(self.unit[rows]))
                yield ClassScores(label=names[code], rows=int(self.first[rows].sum()), groups=groups, scores=own)

    def _of_each_class(self, metric: Metric) -> list[Score]:
        shares, jackknife = metric.shares(self.y, self.p), self.jackknife

        def values(rows: Selection) -> NDArray[np.float64]:
            with np.errstate(invalid="ignore"):
                return np.divide(*shares(rows))

        errors = jackknife.error(lambda kept: values(self.some[kept]))
        bundles = sum(shares(self.some[rows])[1] > 0 for rows in places_by(jackknife.bundle))
        spreads = zip(errors, np.asarray(stdtrit(bundles - 1, 0.975)), shares(self.first)[1].clip(1), strict=True)
        return [
            Score(value=None) if np.isnan(value) else Score(value=value, interval=interval(metric, value, *spread))
            for value, spread in zip(values(slice(None)), spreads, strict=True)
        ]


def group_scores(
    objective: Objective, y: Labels, p: Predictions, unit: Codes, groups: Sequence[str], first: NDArray[np.bool_]
) -> list[GroupScore]:
    """Of the groups in which the metric is defined. `first` marks the rows that are no repeats."""
    statistic, metric = objective.statistic(y, p), objective.metric.name
    return [
        GroupScore(group=groups[int(unit[rows[0]])], rows=int(first[rows].sum()), metric=metric, score=value)
        for rows in places_by(unit)
        if unit[rows[0]] >= 0 and not np.isnan(value := statistic(rows))
    ]


def group_range(metric: Metric, scores: Sequence[float]) -> Interval | None:
    """A 90% prediction interval: Student's, on a scale that evens the spread, or quantiles once groups are many."""
    if (n := len(scores)) < 2 or (not np.ptp(scores) and scores[0] not in metric.bounds):  # A tie shows no spread.
        return None
    if n >= _MANY_GROUPS:
        low, high = np.quantile(scores, [0.05, 0.95], method="weibull")
        return float(low), float(high)
    there, back = _EVEN_SCALES.get(metric.bounds, (np.asarray, lambda ends: np.clip(ends, *metric.bounds)))
    values = there(scores)
    half = stdtrit(n - 1, 0.95) * values.std(ddof=1) * (1 + 1 / n) ** 0.5
    low, high = back([values.mean() - half, values.mean() + half])
    return float(low), float(high)


def gain(objective: Objective, y: Labels, p: Predictions, baseline: Predictions, unit: Codes) -> Gain:
    sign, jackknife = objective.metric.sign, Jackknife(unit)
    ours, theirs = (objective.statistic(y, answers) for answers in (p, baseline))

    def difference(kept: Selection) -> float:
        return sign * (ours(kept) - theirs(kept))

    value, base = float(np.nan_to_num(difference(slice(None)))), theirs(slice(None))
    margin = jackknife.error(difference) * jackknife.multiplier()
    return Gain(
        baseline=None if np.isnan(base) else base,
        gain=value,
        interval=None if np.isnan(margin) else (value - margin, value + margin),
        verdict="helped" if value > margin else "hurt" if value < -margin else "did not matter",
    )


def fallback_blocks(
    objective: Objective, y: Labels, p: Predictions, baseline: Predictions, unit: Codes, block: Codes
) -> list[int]:
    """Those whose other blocks say that `p` hurt, and which therefore get the baseline's answers."""
    others = {int(b): block != b for b in np.unique(block)}
    return [
        b
        for b, rows in others.items()
        if gain(objective, y[rows], p[rows], baseline[rows], unit[rows]).verdict == "hurt"
    ]
