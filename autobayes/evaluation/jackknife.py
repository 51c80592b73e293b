"""95% intervals that take groups, and not rows, as the independent units."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from autobayes.evaluation.results import Interval
from autobayes.parsing.labels import Codes
from autobayes.tasks.metric import Metric, Selection

_MOST_BUNDLES = 30


class Jackknife:
    """Leaves out each unit in turn or, of many, each bundle of units."""

    def __init__(self, unit: Codes) -> None:
        units, place = np.unique(unit, return_inverse=True)
        self.count = min(len(units), _MOST_BUNDLES)
        self.bundle = (np.random.default_rng(0).permutation(len(units)) % self.count)[place]

    def error(self, statistic: Callable[[Selection], Any]) -> Any:
        """The standard error of a number, or of each of several. NaN where it is undefined without some unit."""
        if self.count < 2:
            return np.nan * statistic(slice(None))
        values = np.array([statistic(self.bundle != b) for b in range(self.count)])
        return np.hypot.reduce(values - values.mean(0)) * (1 - 1 / self.count) ** 0.5

    def multiplier(self, basis: NDArray[np.bool_] | slice = slice(None)) -> float:
        """Student's, for as many units as these rows come from."""
        return float(stdtrit(np.count_nonzero(np.bincount(self.bundle[basis])) - 1, 0.975))


def interval(metric: Metric, value: float, error: float, t: float, rows: float) -> Interval | None:
    """Of a score with this standard error and multiplier, which rests on so many rows."""
    if np.isnan(error * t):
        return None
    if not metric.is_fraction:
        return max(metric.bounds[0], value - t * error), min(metric.bounds[1], value + t * error)
    # Wilson's interval on the effective number of rows stays inside [0, 1], and has width even at 100%.
    variance = max(value * (1 - value), 0)
    n = min(rows, variance / error**2) if error > 0 and variance > 0 else rows
    centre, half = value + t * t / (2 * n), t * (variance / n + (t / (2 * n)) ** 2) ** 0.5
    return max(0.0, (centre - half) / (1 + t * t / n)), min(1.0, (centre + half) / (1 + t * t / n))
