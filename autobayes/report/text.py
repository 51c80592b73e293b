"""Summaries and scores in plain words."""

from autobayes.ensemble.metrics import ACCURACY, METRICS, Metric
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


def beside_guessing(value: float | None, interval: Interval | None, guessing: float | None, metric: Metric) -> str:
    guess = "" if guessing is None else f"; guessing gets {value_text(guessing, metric)}"
    return with_interval(value, interval, metric) + guess


def _scores(scores: Scores, where: str, nuisance: str | None) -> Lines:
    lines = [
        (f"Accuracy {where}", beside_guessing(scores.accuracy, scores.interval, scores.guessing_accuracy, ACCURACY))
    ]
    if (metric := METRICS[scores.metric]) is not ACCURACY:
        title = f"{metric.title[0].upper()}{metric.title[1:]} {where}"
        lines.append((title, beside_guessing(scores.score, scores.score_interval, scores.guessing, metric)))
    if worst := scores.worst_group:
        text = f"{value_text(worst.accuracy, ACCURACY)} accuracy for {nuisance} {worst.group}"
        lines.append((f"Worst of {scores.groups} groups", f"{text} ({_count(worst.rows, 'row')})"))
    return lines


def gain_text(gain: Gain, metric: Metric) -> str:
    baseline = value_text(gain.baseline, metric)
    if gain.interval == (0, 0):
        return f"none, since both have the same {metric.title} in every group, {baseline} over all"
    if not metric.is_fraction:
        ends = f" ({-gain.interval[1]:+.3f} to {-gain.interval[0]:+.3f})" if gain.interval else ""
        return f"a change of {-gain.gain:+.3f}{ends} in its {metric.title} of {baseline}, where less is better"
    ends = " ({:+.2f} to {:+.2f})".format(*(100 * end for end in gain.interval)) if gain.interval else ""
    return f"{100 * gain.gain:+.2f} points{ends} on its {metric.title} of {baseline}"


def _gain(gain: Gain, metric: Metric, subject: str) -> str:
    doubt = ", as far as these groups show" * (gain.verdict == "did not matter")
    return f"{gain_text(gain, metric)}: {subject} {gain.verdict}{doubt}"


AGAINST_GUESSING = {"did not matter": "does not clearly beat guessing", "hurt": "is worse than guessing"}
"""By the verdict. Nothing needs saying of a model that beats it."""


def falls_back_on_model_a(summary: Summary) -> bool:
    hurt = summary.over_model_a is not None and summary.over_model_a.verdict == "hurt"
    return hurt and all(member.graph == "A" for member in summary.members)


def summary_lines(summary: Summary) -> Lines:
    lines = _scores(
        summary.estimate, "on unseen groups" if summary.unseen_groups else "on random rows", summary.nuisance
    )
    metric = METRICS[summary.estimate.metric]
    if (gain := summary.over_guessing) and gain.verdict in AGAINST_GUESSING:
        lines.append(("Gain over guessing", f"{gain_text(gain, metric)}: the model {AGAINST_GUESSING[gain.verdict]}"))
    if summary.unseen_groups and (ends := summary.estimate.group_range):
        text = " to ".join(value_text(end, ACCURACY) for end in ends)
        lines.append(("One new group", f"{text} accuracy, nine times in ten"))
    if flattery := summary.flattery:
        random, grouped = (value_text(value, ACCURACY) for value in (flattery.random, flattery.grouped))
        text = f"would credit the first, untuned trial with {random} accuracy, where it gets {grouped} on unseen groups"
        lines.append(("A random split", text))
    if summary.over_model_a:
        subject = "modelling the nuisance" if summary.nuisance else "the other graphs"
        action = ", so the ensemble has only model A" * falls_back_on_model_a(summary)
        lines.append(("Gain over model A", _gain(summary.over_model_a, metric, subject) + action))
    if adapted := summary.adapted:
        if adapted.members:
            lines += _scores(adapted.estimate, "after adapting", summary.nuisance)[:-1]
        action = ", so --adapt-by uses it" if adapted.members else ", so predictions stay row-wise"
        lines.append(("Gain from adapting", _gain(adapted.over_rowwise, metric, "adapting") + action))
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
    lines = _scores(evaluation, f"on {evaluation.rows} rows", nuisance)
    return lines + [("Note", note) for note in evaluation.notes]
