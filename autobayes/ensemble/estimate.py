"""Scores with intervals over groups."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from autobayes.data.splits import Indices
from autobayes.ensemble.metrics import ACCURACY, Labels, Metric, Probabilities, Rows, Statistic
from autobayes.ensemble.results import Gain, GroupScore, Interval, Scores

_MOST_BUNDLES = 30
_MANY_GROUPS = 40
_FEWEST_ROWS_OF_WORST = 10


def guessing(y: Labels, n_classes: int) -> Probabilities:
    """The same answer for every row: each class's share, and so the commonest class."""
    return np.broadcast_to(np.bincount(y, minlength=n_classes) / len(y), (len(y), n_classes))


def score(
    metric: Metric, y: Labels, p: Probabilities, unit: Indices, groups: Sequence[str] = (), block: Indices | None = None
) -> Scores:
    """`unit` is each row's independent unit. Where `groups` are named, it is a place among them, or -1.

    `block` says which model answered each row, if there were several.
    """
    accuracy, interval = _with_interval(ACCURACY, y, p, unit, block)
    value, value_interval = (accuracy, interval) if metric is ACCURACY else _with_interval(metric, y, p, unit, block)
    guesses = guessing(y, p.shape[1])
    scored = group_scores(p.argmax(1) == y, unit, groups) if groups else []
    sizeable = [group for group in scored if group.rows >= _FEWEST_ROWS_OF_WORST] or scored
    return Scores(
        accuracy=accuracy,
        interval=interval,
        metric=metric.name,
        score=None if np.isnan(value) else value,
        score_interval=value_interval,
        guessing=None if np.isnan(value) else metric.score(y, guesses),
        guessing_accuracy=ACCURACY.score(y, guesses),
        rows=len(y),
        groups=len(scored),
        worst_group=min(sizeable, key=lambda group: group.accuracy, default=None),
        group_range=group_range([group.accuracy for group in scored]),
    )


def group_scores(is_right: NDArray[np.bool_], unit: Indices, groups: Sequence[str]) -> list[GroupScore]:
    known = unit >= 0
    rows, right = np.bincount(unit[known]), np.bincount(unit[known], is_right[known])
    return [GroupScore(group=groups[int(g)], rows=rows[g], accuracy=right[g] / rows[g]) for g in np.flatnonzero(rows)]


def group_range(accuracies: Sequence[float]) -> Interval | None:
    """A 90% prediction interval: Student's, on the arcsine scale, or else quantiles once the groups are many."""
    if (n := len(accuracies)) < 2:
        return None
    if n >= _MANY_GROUPS:
        low, high = np.quantile(accuracies, [0.05, 0.95], method="weibull")
        return float(low), float(high)
    angles = np.arcsin(np.sqrt(accuracies))
    half = stdtrit(n - 1, 0.95) * angles.std(ddof=1) * (1 + 1 / n) ** 0.5
    low, high = np.sin(np.clip([angles.mean() - half, angles.mean() + half], 0, np.pi / 2)) ** 2
    return float(low), float(high)


def gain(
    metric: Metric, y: Labels, p: Probabilities, baseline: Probabilities, unit: Indices, block: Indices | None = None
) -> Gain:
    sign = 1 if metric.is_fraction else -1
    ours, theirs = (metric.statistic(y, answers, block) for answers in (p, baseline))

    def difference(kept: Rows) -> float:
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
    metric: Metric, y: Labels, p: Probabilities, baseline: Probabilities, unit: Indices, block: Indices
) -> Probabilities:
    """`p`, but with the baseline's answers in each block whose other blocks say that `p` hurt."""
    chosen = p.copy()
    for others in (block != b for b in np.unique(block)):
        if gain(metric, y[others], p[others], baseline[others], unit[others], block[others]).verdict == "hurt":
            chosen[~others] = baseline[~others]
    return chosen


def _with_interval(
    metric: Metric, y: Labels, p: Probabilities, unit: Indices, block: Indices | None
) -> tuple[float, Interval | None]:
    statistic = metric.statistic(y, p, block)
    value, spread = statistic(slice(None)), _jackknife(statistic, unit)
    if spread is None:
        return value, None
    error, t = spread
    if not metric.is_fraction:
        return value, (max(0.0, value - t * error), value + t * error)
    # Wilson's interval on the effective number of rows stays inside [0, 1], and has width even at 100%.
    variance = value * (1 - value)
    n = min(len(y), variance / error**2) if error > 0 and variance > 0 else len(y)
    centre, half = value + t * t / (2 * n), t * (variance / n + (t / (2 * n)) ** 2) ** 0.5
    return value, (max(0.0, (centre - half) / (1 + t * t / n)), min(1.0, (centre + half) / (1 + t * t / n)))


def _jackknife(statistic: Statistic, unit: Indices) -> tuple[float, float] | None:
    """A standard error from leaving out each unit, or bundle of units, and Student's 95% multiplier."""
    units, place = np.unique(unit, return_inverse=True)
    count = min(len(units), _MOST_BUNDLES)
    if count < 2:
        return None
    bundle = (np.random.default_rng(0).permutation(len(units)) % count)[place]
    values = np.array([statistic(bundle != b) for b in range(count)])
    return (
        None if np.isnan(values).any() else (float(values.std() * (count - 1) ** 0.5), float(stdtrit(count - 1, 0.975)))
    )
