"""Estimate with intervals over groups."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit

from autobayes.evaluation.results import Estimate, Gain, GroupScore, Interval, Score
from autobayes.parsing.labels import Codes, places_by
from autobayes.tasks.metric import Labels, Metric, Predictions, Selection, Statistic
from autobayes.tasks.objective import Objective

_MOST_BUNDLES = 30
_MANY_GROUPS = 40
_FEWEST_ROWS_OF_WORST = 10
_EVEN_SCALES: dict[Interval, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    (0, 1): (lambda shares: np.arcsin(np.sqrt(shares)), lambda angles: np.sin(np.clip(angles, 0, np.pi / 2)) ** 2),
    (0, np.inf): (np.cbrt, lambda roots: np.maximum(roots, 0) ** 3),
}
"""By a metric's bounds: to a scale on which groups' scores are about normal, and back."""


def estimate(
    objective: Objective, y: Labels, p: Predictions, unit: Codes, groups: Sequence[str] = (), block: Codes | None = None
) -> Estimate:
    """`unit` is each row's independent unit. Where `groups` are named, it is a place among them, or -1.

    `block` says which model answered each row, if there were several.
    """
    guesses, scores, headline = objective.task.guess(y), {}, objective.headline.metric
    for each in objective.reported:
        value, interval = _with_interval(each.metric, each.statistic(y, p, block), unit)
        guessing = each.score(y, guesses) if each.metric.is_aim else None
        scores[each.metric.name] = (
            Score(value=None) if np.isnan(value) else Score(value=value, interval=interval, guessing=guessing)
        )
    scored = group_scores(objective.headline, y, p, unit, groups) if groups else []
    sizeable = [group for group in scored if group.rows >= _FEWEST_ROWS_OF_WORST] or scored
    return Estimate(
        metric=objective.metric.name,
        scores=scores,
        rows=len(y),
        groups=len(scored),
        worst_group=min(sizeable, key=lambda group: headline.sign * group.score, default=None),
        group_range=group_range(headline, [group.score for group in scored]),
    )


def group_scores(
    objective: Objective, y: Labels, p: Predictions, unit: Codes, groups: Sequence[str]
) -> list[GroupScore]:
    """Of the groups in which the metric is defined."""
    statistic, metric = objective.statistic(y, p), objective.metric.name
    return [
        GroupScore(group=groups[int(unit[rows[0]])], rows=len(rows), metric=metric, score=value)
        for rows in places_by(unit)
        if unit[rows[0]] >= 0 and not np.isnan(value := statistic(rows))
    ]


def group_range(metric: Metric, scores: Sequence[float]) -> Interval | None:
    """A 90% prediction interval: Student's, on a scale that evens the spread, or quantiles once groups are many."""
    if (n := len(scores)) < 2:
        return None
    if n >= _MANY_GROUPS:
        low, high = np.quantile(scores, [0.05, 0.95], method="weibull")
        return float(low), float(high)
    there, back = _EVEN_SCALES.get(metric.bounds, (np.asarray, lambda ends: np.clip(ends, *metric.bounds)))
    values = there(scores)
    half = stdtrit(n - 1, 0.95) * values.std(ddof=1) * (1 + 1 / n) ** 0.5
    low, high = back([values.mean() - half, values.mean() + half])
    return float(low), float(high)


def gain(
    objective: Objective, y: Labels, p: Predictions, baseline: Predictions, unit: Codes, block: Codes | None = None
) -> Gain:
    sign = objective.metric.sign
    ours, theirs = (objective.statistic(y, answers, block) for answers in (p, baseline))

    def difference(kept: Selection) -> float:
        return sign * (ours(kept) - theirs(kept))

    value, base = float(np.nan_to_num(difference(slice(None)))), theirs(slice(None))
    spread = _jackknife(difference, unit)
    margin = spread[0] * spread[1] if spread else np.inf
    return Gain(
        baseline=None if np.isnan(base) else base,
        gain=value,
        interval=(value - margin, value + margin) if spread else None,
        verdict="helped" if value > margin else "hurt" if value < -margin else "did not matter",
    )


def with_fallback(
    objective: Objective, y: Labels, p: Predictions, baseline: Predictions, unit: Codes, block: Codes
) -> Predictions:
    """`p`, but with the baseline's answers in each block whose other blocks say that `p` hurt."""
    chosen = p.copy()
    for others in (block != b for b in np.unique(block)):
        if gain(objective, y[others], p[others], baseline[others], unit[others], block[others]).verdict == "hurt":
            chosen[~others] = baseline[~others]
    return chosen


def _with_interval(metric: Metric, statistic: Statistic, unit: Codes) -> tuple[float, Interval | None]:
    value, spread = statistic(slice(None)), _jackknife(statistic, unit)
    if spread is None:
        return value, None
    error, t = spread
    if not metric.is_fraction:
        return value, (max(metric.bounds[0], value - t * error), min(metric.bounds[1], value + t * error))
    # Wilson's interval on the effective number of rows stays inside [0, 1], and has width even at 100%.
    variance = value * (1 - value)
    n = min(len(unit), variance / error**2) if error > 0 and variance > 0 else len(unit)
    centre, half = value + t * t / (2 * n), t * (variance / n + (t / (2 * n)) ** 2) ** 0.5
    return value, (max(0.0, (centre - half) / (1 + t * t / n)), min(1.0, (centre + half) / (1 + t * t / n)))


def _jackknife(statistic: Statistic, unit: Codes) -> tuple[float, float] | None:
    """A standard error from leaving out each unit, or bundle of units, and Student's 95% multiplier."""
    units, place = np.unique(unit, return_inverse=True)
    count = min(len(units), _MOST_BUNDLES)
    if count < 2:
        return None
    bundle = (np.random.default_rng(0).permutation(len(units)) % count)[place]
    values = np.array([statistic(bundle != b) for b in range(count)])
    if np.isnan(values).any():
        return None
    return float(np.hypot.reduce(values - values.mean()) * (1 - 1 / count) ** 0.5), float(stdtrit(count - 1, 0.975))
