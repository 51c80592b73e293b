"""Summaries and scores in plain words."""

from autobayes.ensemble.metrics import METRICS, Metric
from autobayes.ensemble.results import Evaluation, Gain, Interval, Scores, Summary

Lines = list[tuple[str, str]]
"""Each line's heading and text."""


def value_text(value: float | None, metric: Metric, like: float | None = None) -> str:
    """Scores near 100% get a second decimal, as do the bounds of their intervals."""
    if value is None:
        return "undefined"
    return f"{value:.{2 if (like or value) > 0.98 else 1}%}" if metric.is_fraction else f"{value:.3f}"


def with_interval(value: float | None, interval: Interval | None, metric: Metric) -> str:
    bounds = f" (95% interval {' to '.join(value_text(end, metric, value) for end in interval)})" if interval else ""
    return value_text(value, metric) + bounds


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _scores(scores: Scores, heading: str, nuisance: str | None) -> Lines:
    accuracy, metric = METRICS["accuracy"], METRICS[scores.metric]
    lines = [(heading, with_interval(scores.accuracy, scores.interval, accuracy))]
    if metric is not accuracy:
        title = metric.title[0].upper() + metric.title[1:]
        lines.append((title, with_interval(scores.score, scores.score_interval, metric)))
    if worst := scores.worst_group:
        text = f"{value_text(worst.accuracy, accuracy)} for {nuisance} {worst.group} ({_count(worst.rows, 'row')})"
        lines.append((f"Worst of {scores.groups} groups", text))
    return lines


def gain_text(gain: Gain, metric: Metric) -> str:
    def amount(value: float) -> str:
        return f"{100 * value:+.2f}" if metric.is_fraction else f"{value:+.3f}"

    if gain.interval == (0, 0):
        return f"none, since both score {value_text(gain.baseline, metric)} alike in every group"
    bounds = f" ({' to '.join(map(amount, gain.interval))})" if gain.interval else ""
    return f"{amount(gain.gain)}{' points' * metric.is_fraction}{bounds} on its {value_text(gain.baseline, metric)}"


def _gain(gain: Gain, metric: Metric, subject: str) -> str:
    doubt = ", as far as these groups show" * (gain.verdict == "did not matter")
    return f"{gain_text(gain, metric)}: {subject} {gain.verdict}{doubt}"


def summary_lines(summary: Summary) -> Lines:
    heading = "Accuracy on unseen groups" if summary.unseen_groups else "Accuracy on random rows"
    lines = _scores(summary.estimate, heading, summary.nuisance)
    metric = METRICS[summary.estimate.metric]
    if summary.unseen_groups and (ends := summary.estimate.group_range):
        text = " to ".join(value_text(end, METRICS["accuracy"]) for end in ends)
        lines.append(("One new group", f"{text}, nine times in ten"))
    if flattery := summary.flattery:
        random, grouped = (value_text(value, METRICS["accuracy"]) for value in (flattery.random, flattery.grouped))
        lines.append(
            (
                "A random split",
                f"would credit the first, untuned trial with {random}, where it gets {grouped} on unseen groups",
            )
        )
    if summary.over_model_a:
        subject = "modelling the nuisance" if summary.nuisance else "the other graphs"
        lines.append(("Gain over model A", _gain(summary.over_model_a, metric, subject)))
    if adapted := summary.adapted:
        if adapted.members:
            lines += _scores(adapted.estimate, "Accuracy after adapting", summary.nuisance)[:-1]
        unused = "" if adapted.members else "; it is not clearly better, so predictions stay row-wise"
        lines.append(("Gain from adapting", _gain(adapted.over_rowwise, metric, "adapting") + unused))
    tried = f"{_count(summary.trials, 'trial')} of {_count(summary.graphs, 'graph')}"
    failed = f", {summary.failed} failed" if summary.failed else ""
    return [
        *lines,
        ("Best graph", f"{summary.best_graph}, which `autobayes graphs --show` explains"),
        (
            "Row-wise ensemble" if summary.adapted else "Ensemble",
            f"{len(summary.members)} of the trials, combined by {summary.meta_learner}",
        ),
        (
            "Search",
            f"{tried} in {summary.seconds:.0f} s{failed}",
        ),
        ("Validation", summary.validation),
        *(("Note", note) for note in summary.notes),
    ]


def evaluation_lines(evaluation: Evaluation, nuisance: str | None) -> Lines:
    lines = _scores(evaluation, f"Accuracy on {evaluation.rows} rows", nuisance)
    return lines + [("Note", note) for note in evaluation.notes]
