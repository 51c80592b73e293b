"""The report's charts of mistakes and of confidence."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from autobayes.figures import BLUE, GREY, Chart, plain
from autobayes.tasks.metric import Labels, Predictions

_MOST_DRAWN_CLASSES = 30


def charts(y: Labels, p: Predictions, classes: Sequence[object]) -> Iterator[Chart]:
    guesses, confidence = p.argmax(1), p.max(1)
    caption = "Percent of each true class, on held-out rows."
    yield Chart("confusion", "Confusion", caption, lambda ax: _confusion(ax, y, guesses, classes))
    error = 100 * calibration_error(confidence, y == guesses)
    caption = f"On the dotted line, confidence can be taken at its word. The mean gap (ECE) is {error:.1f} points."
    yield Chart("calibration", "Calibration", caption, lambda ax: _reliability(ax, confidence, y == guesses))


def _calibration(confidence: Predictions, is_right: NDArray[np.bool_], bins: int = 15) -> NDArray[np.float64]:
    """The share of the rows, the mean confidence and the accuracy in each equal stretch of confidence that has rows."""
    place = np.minimum((confidence * bins).astype(int), bins - 1)
    rows, stated, right = (np.bincount(place, weights, bins) for weights in (None, confidence, is_right))
    used = rows > 0
    return np.stack([rows[used] / len(place), stated[used] / rows[used], right[used] / rows[used]])


def calibration_error(confidence: Predictions, is_right: NDArray[np.bool_]) -> float:
    """ECE: the mean gap between confidence and accuracy."""
    share, stated, right = _calibration(confidence, is_right)
    return float(share @ np.abs(stated - right))


def _confusion(ax: Axes, labels: NDArray[Any], guesses: NDArray[Any], classes: Sequence[object]) -> None:
    counts = np.zeros((len(classes),) * 2)
    np.add.at(counts, (labels, guesses), 1)
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    if len(classes) <= _MOST_DRAWN_CLASSES:
        names = [plain(name, 12) for name in classes]
        ax.set_xticks(range(len(names)), names, rotation=90 * (max(map(len, names)) > 2), fontsize=8)
        ax.set_yticks(range(len(names)), names, fontsize=8)
    for row, column in np.argwhere(shares >= 0.005) if len(classes) <= 12 else ():
        colour = "white" if shares[row, column] > 0.55 else "black"
        ax.text(column, row, f"{100 * shares[row, column]:.0f}", ha="center", va="center", fontsize=7, color=colour)
    ax.set(xlabel="Predicted", ylabel="True")


def _reliability(ax: Axes, confidence: NDArray[Any], is_right: NDArray[Any]) -> None:
    share, stated, right = _calibration(confidence, is_right)
    ax.plot([0, 1], [0, 1], ":", color=GREY)
    ax.scatter(stated, right, 10 + 300 * share, BLUE, alpha=0.8, linewidths=0)
    ax.set(xlabel="Confidence", ylabel="Accuracy")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
