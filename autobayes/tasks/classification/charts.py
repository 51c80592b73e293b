"""The report's charts of mistakes and of confidence."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray
from sklearn import metrics

from autobayes.figures import BLUE, GREY, ORANGE, Chart, plain
from autobayes.tasks.metric import Labels, Predictions

_MOST_DRAWN_CLASSES, _MOST_COUNTED, _MOST_CURVES, _MOST_INSIDE = 30, 6, 12, 2
_STEPS_OF_A_CURVE = 500
_COLOURS = (BLUE, ORANGE, *(f"C{i}" for i in range(2, 10)), "black", "gold")


def charts(
    y: Labels, p: Predictions, guesses: Labels, classes: Sequence[object], positive: int | None
) -> Iterator[Chart]:
    counts = np.bincount(y, minlength=len(classes))
    drawn = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CURVES]) if positive is None else [positive]
    if curves := [
        _Curve(plain(classes[c], 12), y == c, p[:, c], guesses == c) for c in drawn if 0 < counts[c] < len(y)
    ]:
        which = "Each class against the rest" + f", for the {_MOST_CURVES} commonest" * (len(classes) > _MOST_CURVES)
        which = which if positive is None else f"For class {classes[positive]!r}"
        caption = f"{which}. A dot marks the model's own decisions, and a dotted line marks guessing."
        yield Chart("roc", "ROC curve", caption, lambda ax: _roc(ax, curves))
        yield Chart("precision-recall", "Precision against recall", caption, lambda ax: _precision_recall(ax, curves))
    caption = "Percent of each true class" + (", with the count in brackets." if len(classes) <= _MOST_COUNTED else ".")
    yield Chart("confusion", "Confusion", caption, lambda ax: _confusion(ax, y, guesses, classes))
    confidence, is_right = p.max(1), y == p.argmax(1)
    error = 100 * calibration_error(confidence, is_right)
    caption = f"On the dotted line, confidence can be taken at its word. The mean gap (ECE) is {error:.1f} points."
    dots = _calibration(confidence, is_right).shape[1]
    yield Chart("confidence", "Confidence", caption, lambda ax: _reliability(ax, confidence, is_right), dots)


class _Curve(NamedTuple):
    name: str
    is_true: NDArray[np.bool_]
    scores: Predictions
    is_called: NDArray[np.bool_]


def _roc(ax: Axes, curves: Sequence[_Curve]) -> None:
    ax.plot([0, 1], [0, 1], ":", color=GREY)
    for (name, is_true, scores, is_called), colour in zip(curves, _COLOURS, strict=False):
        false, true, _ = metrics.roc_curve(is_true, scores)
        ax.plot(*_thinned(false, true), color=colour, label=f"{name}: {metrics.auc(false, true):.1%}")
        ax.plot(is_called[~is_true].mean(), is_called[is_true].mean(), "o", color=colour)
    _unit_square(ax, "1 \N{MINUS SIGN} specificity", "Sensitivity", "AUROC")


def _precision_recall(ax: Axes, curves: Sequence[_Curve]) -> None:
    for (name, is_true, scores, is_called), colour in zip(curves, _COLOURS, strict=False):
        precision, recall, _ = metrics.precision_recall_curve(is_true, scores)
        label = f"{name}: {-np.diff(recall) @ precision[:-1]:.1%}"
        ax.step(*_thinned(recall, np.append(precision[:-1], precision[-2])), where="post", color=colour, label=label)
        ax.axhline(is_true.mean(), color=colour, linestyle=":", linewidth=1)
        if is_called.any():
            ax.plot(is_called[is_true].mean(), is_true[is_called].mean(), "o", color=colour)
    _unit_square(ax, "Recall", "Precision", "Average precision")


def _thinned(x: NDArray[Any], y: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The points of a curve that lie a visible step from the one before."""
    steps = np.round(np.stack([x, y]) * _STEPS_OF_A_CURVE)
    kept = np.r_[True, np.diff(steps).any(0)[:-1], True]
    return x[kept], y[kept]


def _unit_square(ax: Axes, x: str, y: str, legend: str = "") -> None:
    ax.set(xlabel=x, ylabel=y, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    if legend:
        is_long = len(ax.get_legend_handles_labels()[1]) > _MOST_INSIDE
        beside: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False} if is_long else {}
        ax.legend(title=legend, fontsize=8, title_fontsize=8, **beside)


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
    for row, column in np.argwhere(shares >= 0.005 * (len(classes) > _MOST_COUNTED)) if len(classes) <= 12 else ():
        colour = "white" if shares[row, column] > 0.55 else "black"
        is_counted = len(classes) <= _MOST_COUNTED
        text = f"{100 * shares[row, column]:.0f}" + f"\n({counts[row, column]:,.0f})" * is_counted
        ax.text(column, row, text, ha="center", va="center", fontsize=7 + is_counted, color=colour)
    ax.set(xlabel="Predicted", ylabel="True")


def _reliability(ax: Axes, confidence: NDArray[Any], is_right: NDArray[Any]) -> None:
    share, stated, right = _calibration(confidence, is_right)
    ax.plot([0, 1], [0, 1], ":", color=GREY)
    ax.scatter(stated, right, 10 + 300 * share, BLUE, alpha=0.8, linewidths=0)
    _unit_square(ax, "Confidence", "Accuracy")
