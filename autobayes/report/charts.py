"""The report's charts. Each draws on the axes that it is given."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from autobayes.ensemble.metrics import calibration
from autobayes.ensemble.results import GroupScore, Scores
from autobayes.report.figures import plain
from autobayes.store.records import Trial

Array = NDArray[Any]

_BLUE, _GREY, _ORANGE = "#2563a8", "#9aa3ad", "#d9730d"
_MOST_NAMED, _MOST_DRAWN_CLASSES = 24, 30
_MOST_POINTS = 800


def _accuracy_axis(ax: Axes) -> None:
    ax.set_ylabel("Accuracy")
    ax.yaxis.set_major_formatter(PercentFormatter(1))


def groups(ax: Axes, scored: Sequence[GroupScore], estimate: Scores, nuisance: str) -> None:
    scored = sorted(scored, key=lambda group: group.accuracy)
    ax.plot([group.accuracy for group in scored], "o", color=_BLUE, markersize=5 if len(scored) < 60 else 2)
    ax.axhline(estimate.accuracy, color=_ORANGE, label="all groups")
    if estimate.guessing_accuracy is not None:
        ax.axhline(estimate.guessing_accuracy, color=_GREY, linestyle=":", label="guessing")
    if estimate.group_range:
        ax.axhspan(*estimate.group_range, color=_ORANGE, alpha=0.12, linewidth=0, label="90% range")
    if len(scored) <= _MOST_NAMED:
        ax.set_xticks(range(len(scored)), [plain(group.group, 10) for group in scored], rotation=90, fontsize=8)
    ax.set_xlabel(f"{plain(nuisance)}, worst first")
    ax.legend(fontsize=8)
    _accuracy_axis(ax)


def _trials(ax: Axes, trials: Sequence[Trial], x: Sequence[float]) -> None:
    for baseline, colour, label in ((True, _GREY, "plain model A"), (False, _BLUE, "other trials")):
        if points := [(place, t.accuracy) for place, t in zip(x, trials, strict=True) if t.baseline == baseline]:
            ax.scatter(np.array(points)[:, 0], np.array(points)[:, 1], 16, colour, alpha=0.8, linewidths=0, label=label)
    _accuracy_axis(ax)


def size(ax: Axes, trials: Sequence[Trial]) -> None:
    _trials(ax, trials, [trial.measurements["parameters"] for trial in trials])
    ax.set(xscale="log", xlabel="Weights in one network")
    ax.tick_params(which="minor", labelbottom=False)
    ax.legend(fontsize=8)


def leakage(ax: Axes, trials: Sequence[Trial]) -> None:
    probes = np.array([trial.leakage for trial in trials])
    _trials(ax, trials, probes[:, 0].tolist())
    ax.axvline(probes[:, 1].mean(), color=_GREY, linestyle=":", label="chance")
    ax.set(xlim=(0, 1.02), xlabel="A probe's accuracy at telling the group")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(fontsize=8)


def progress(ax: Axes, trials: Sequence[Trial], estimate: Scores) -> None:
    trials = sorted(trials, key=lambda trial: trial.elapsed)
    times = [trial.elapsed for trial in trials]
    _trials(ax, trials, times)
    best = np.maximum.accumulate([trial.accuracy or 0 for trial in trials])
    ax.step(times, best, where="post", color=_BLUE, linewidth=1, label="best so far")
    ax.axhline(estimate.accuracy, color=_ORANGE, label="ensemble")
    ax.set_xlabel("Seconds")
    ax.legend(fontsize=8)


def confusion(ax: Axes, labels: Array, guesses: Array, classes: Sequence[object]) -> None:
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


def reliability(ax: Axes, confidence: Array, is_right: Array) -> None:
    share, stated, right = calibration(confidence, is_right)
    ax.plot([0, 1], [0, 1], ":", color=_GREY)
    ax.scatter(stated, right, 10 + 300 * share, _BLUE, alpha=0.8, linewidths=0)
    ax.set_xlabel("Confidence")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    _accuracy_axis(ax)


def embedded(features: Array) -> tuple[Array, Array]:
    """A sample of the rows, and their places in a plane by t-SNE."""
    from sklearn.manifold import TSNE

    rows = np.random.default_rng(0).permutation(len(features))[:_MOST_POINTS]
    jittered = features[rows] + np.random.default_rng(0).normal(0, 1e-6, features[rows].shape)  # Rows may coincide.
    return rows, TSNE(perplexity=min(30, len(rows) / 3), max_iter=400, random_state=0).fit_transform(jittered)


def latent(ax: Axes, places: Array, codes: Array, names: Sequence[object], is_held_out: Array) -> None:
    palette = np.array(colormaps["tab20"](np.r_[0:20:2, 1:20:2]))
    for marker, rows in (("o", ~is_held_out), ("x", is_held_out)):
        ax.scatter(
            places[rows, 0],
            places[rows, 1],
            12,
            palette[codes[rows] % 20],
            marker=marker,
            linewidths=0.9 * (marker == "x"),
        )
    if len(names) <= len(palette):
        for name, colour in zip(names, palette, strict=False):
            ax.plot([], [], "o", color=colour, markersize=4, label=plain(name, 12))
        ax.legend(
            loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=7, handletextpad=0, labelspacing=0.2
        )
    ax.set_axis_off()


def ood_scores(ax: Axes, scores: Mapping[str, Array], threshold: float) -> None:
    bins = np.histogram_bin_edges(np.concatenate(list(scores.values())), 40).tolist()
    for (name, values), colour in zip(scores.items(), (_BLUE, _GREY), strict=False):
        if len(values):
            ax.hist(values, bins, weights=np.full(len(values), 1 / len(values)), color=colour, alpha=0.65, label=name)
    ax.axvline(threshold, color=_ORANGE, label="threshold")
    ax.set(xlabel="OOD score", ylabel="Share of rows")
    ax.legend(fontsize=8)
