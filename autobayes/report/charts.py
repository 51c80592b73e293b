"""The report's charts. Each draws on the axes that it is given."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from autobayes.evaluation.results import Estimate, Expectation, GroupScore, InputImportance
from autobayes.figures import BLUE, GREY, ORANGE, plain
from autobayes.report.scores import capitalised
from autobayes.store.records import Trial
from autobayes.tasks.metric import Metric, find_metric

Array = NDArray[Any]

_MOST_NAMED = 24
_MOST_POINTS = 800


def _score_axis(ax: Axes, metric: Metric) -> None:
    ax.set_ylabel(capitalised(metric.title))
    if metric.is_fraction:
        ax.yaxis.set_major_formatter(PercentFormatter(1))


def groups(ax: Axes, scored: Sequence[GroupScore], estimate: Estimate, nuisance: str) -> None:
    metric, overall = find_metric(estimate.headline), estimate.scores[estimate.headline]
    scored = sorted(scored, key=lambda group: metric.sign * group.score)
    ax.plot([group.score for group in scored], "o", color=BLUE, markersize=5 if len(scored) < 60 else 2)
    ax.axhline(overall.value or 0, color=ORANGE, label="all groups")
    if overall.guessing is not None:
        ax.axhline(overall.guessing, color=GREY, linestyle=":", label="guessing")
    if estimate.group_range:
        ax.axhspan(*estimate.group_range, color=ORANGE, alpha=0.12, linewidth=0, label="90% range")
    if len(scored) <= _MOST_NAMED:
        ax.set_xticks(range(len(scored)), [plain(group.group, 10) for group in scored], rotation=90, fontsize=8)
    ax.set_xlabel(f"{plain(nuisance)}, worst first")
    ax.legend(fontsize=8)
    _score_axis(ax, metric)


def calibration(ax: Axes, curve: Sequence[Expectation], metric: Metric) -> None:
    for kind, colour in (("unlabelled", BLUE), ("labelled", ORANGE)):
        points = [point for point in curve if point.kind == kind]
        rows, scores, rowwise = np.array([(p.rows, p.score, p.rowwise) for p in points], float).reshape(-1, 3).T
        ax.plot(rows, scores, "o-", color=colour, label=f"{kind} rows")
        ax.plot(rows, rowwise, ":", color=colour)
    ax.plot([], [], ":", color=GREY, label="row-wise, on the same rows")
    ax.set(xscale="log", xlabel="Rows given")
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.minorticks_off()
    ax.set_xticks(sorted({point.rows for point in curve if point.kind == "unlabelled"}))
    ax.legend(fontsize=8)
    _score_axis(ax, metric)


def _trials(ax: Axes, trials: Sequence[Trial], x: Sequence[float], metric: Metric) -> None:
    for baseline, colour, label in ((True, GREY, "plain model A"), (False, BLUE, "other trials")):
        if points := [(place, t.headline) for place, t in zip(x, trials, strict=True) if t.baseline == baseline]:
            ax.scatter(np.array(points)[:, 0], np.array(points)[:, 1], 16, colour, alpha=0.8, linewidths=0, label=label)
    _score_axis(ax, metric)


def size(ax: Axes, trials: Sequence[Trial], metric: Metric) -> None:
    _trials(ax, trials, [trial.measurements["parameters"] for trial in trials], metric)
    ax.set(xscale="log", xlabel="Weights in one model")
    ax.tick_params(which="minor", labelbottom=False)
    ax.legend(fontsize=8)


def leakage(ax: Axes, trials: Sequence[Trial], metric: Metric) -> None:
    probes = np.array([trial.leakage for trial in trials])
    _trials(ax, trials, probes[:, 0].tolist(), metric)
    ax.axvline(probes[:, 1].mean(), color=GREY, linestyle=":", label="chance")
    ax.set(xlim=(0, 1.02), xlabel="A probe's accuracy at telling the group")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(fontsize=8)


def progress(ax: Axes, trials: Sequence[Trial], estimate: Estimate) -> None:
    trials = sorted(trials, key=lambda trial: trial.elapsed)
    times = [trial.elapsed for trial in trials]
    _trials(ax, trials, times, metric := find_metric(estimate.headline))
    best = metric.sign * np.maximum.accumulate([metric.sign * (trial.headline or 0) for trial in trials])
    ax.step(times, best, where="post", color=BLUE, linewidth=1, label="best so far")
    ax.axhline(estimate.scores[metric.name].value or 0, color=ORANGE, label="ensemble")
    ax.set_xlabel("Seconds")
    ax.legend(fontsize=8)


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
    for (name, values), colour in zip(scores.items(), (BLUE, GREY), strict=False):
        if len(values):
            ax.hist(values, bins, weights=np.full(len(values), 1 / len(values)), color=colour, alpha=0.65, label=name)
    ax.axvline(threshold, color=ORANGE, label="threshold")
    ax.set(xlabel="OOD score", ylabel="Share of rows")
    ax.legend(fontsize=8)


def _loss_axis(axis: Axis, metric: Metric) -> None:
    axis.set_label_text(
        f"{capitalised(metric.title)} {'lost' if metric.greater_is_better else 'added'} by shuffling"
        + ", points" * metric.is_fraction
    )
    if metric.is_fraction:
        axis.set_major_formatter(lambda value, _: f"{100 * value:.3g}")


def importance(ax: Axes, inputs: Sequence[InputImportance], metric: Metric) -> None:
    for place, each in enumerate(inputs):
        ax.plot(each.interval or [], [place] * len(each.interval or []), color=GREY)
    ax.plot([each.importance for each in inputs], range(len(inputs)), "o", color=BLUE, markersize=5)
    ax.axvline(0, color=GREY, linestyle=":")
    ax.set_yticks(range(len(inputs)), [plain(each.name, 20) for each in inputs], fontsize=8)
    ax.invert_yaxis()
    _loss_axis(ax.xaxis, metric)


def shortcuts(ax: Axes, inputs: Sequence[InputImportance], metric: Metric) -> None:
    ax.scatter([each.tells_group or 0 for each in inputs], [each.importance for each in inputs], 16, BLUE, alpha=0.8)
    for each in sorted(inputs, key=lambda each: -each.importance)[:3]:
        ax.annotate(
            plain(each.name, 16),
            (each.tells_group or 0, each.importance),
            (4, 2),
            textcoords="offset points",
            fontsize=7,
        )
    ax.axhline(0, color=GREY, linestyle=":")
    ax.set(xlim=(-0.02, 1.02), xlabel="Share of its variance that lies between groups")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    _loss_axis(ax.yaxis, metric)
