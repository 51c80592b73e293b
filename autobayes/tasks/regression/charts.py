"""The report's charts of errors and of intervals."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from autobayes.figures import BLUE, GREY, Chart
from autobayes.tasks.metric import Labels, Predictions
from autobayes.tasks.regression.gaussian import COVERAGE
from autobayes.tensors.noise import sample_of

_MOST_POINTS, _STRETCHES = 1500, 8


def charts(y: Labels, p: Predictions) -> Iterator[Chart]:
    caption = "A sample of the held-out rows. A perfect model would put them on the dotted line."
    yield Chart("errors", "True against predicted", caption, lambda ax: _scatter(ax, y, p))
    inside = (p[:, 1] <= y) & (y <= p[:, 2])
    caption = (
        f"The {COVERAGE:.0%} intervals hold {inside.mean():.1%} of the held-out rows, "
        f"and are {np.mean(p[:, 2] - p[:, 1]):.3g} wide on average. Each dot is an eighth of the rows."
    )
    yield Chart("coverage", "Intervals", caption, lambda ax: _coverage(ax, p[:, 0], inside))


def _scatter(ax: Axes, y: Labels, p: Predictions) -> None:
    rows = sample_of(np.arange(len(y)), _MOST_POINTS, 0)
    ax.scatter(p[rows, 0], y[rows], 8, BLUE, alpha=0.4, linewidths=0)
    ax.plot([y.min(), y.max()], [y.min(), y.max()], ":", color=GREY)
    ax.set(xlabel="Predicted", ylabel="True")


def _coverage(ax: Axes, means: Predictions, inside: NDArray[np.bool_]) -> None:
    stretches = np.array_split(np.argsort(means), min(_STRETCHES, len(means)))
    ax.plot([means[rows].mean() for rows in stretches], [inside[rows].mean() for rows in stretches], "o-", color=BLUE)
    ax.axhline(COVERAGE, color=GREY, linestyle=":")
    ax.set(xlabel="Predicted", ylabel="Rows inside their interval", ylim=(0, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
