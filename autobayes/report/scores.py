"""Single scores and gains as text."""

from autobayes.evaluation.results import Estimate, Gain, Score
from autobayes.tasks.metric import Metric

Lines = list[tuple[str, str]]
"""Each line's heading and text."""


def ends_text(score: Score, metric: Metric) -> str:
    return " to ".join(metric.text(end, score.value) for end in score.interval or ())


def beside_guessing(score: Score, metric: Metric) -> str:
    ends, guess = (
        ends_text(score, metric),
        "" if score.guessing is None else f"; guessing gets {metric.text(score.guessing)}",
    )
    return metric.text(score.value) + f" (95% interval {ends})" * bool(ends) + guess


def title_of(metric: Metric, estimate: Estimate) -> str:
    """With the positive class, where the score would be another for the other class."""
    is_one_sided = estimate.positive is not None and metric.name in ("sensitivity", "precision", "average_precision")
    return capitalised(metric.title) + f" for {estimate.positive!r}" * is_one_sided


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def capitalised(title: str) -> str:
    return title[0].upper() + title[1:]


def gain_text(gain: Gain, metric: Metric) -> str:
    baseline = metric.text(gain.baseline)
    if gain.interval == (0, 0):
        return f"none, since both have the same {metric.title} in every group, {baseline} over all"
    if not metric.is_fraction:
        change, *limits = (
            f"{metric.sign * value:+.3g}" for value in (gain.gain, *(gain.interval or ())[:: metric.sign])
        )
        bounds, better = f" ({' to '.join(limits)})" * bool(limits), "more" if metric.greater_is_better else "less"
        return f"a change of {change}{bounds} in its {metric.title} of {baseline}, where {better} is better"
    ends = " ({:+.2f} to {:+.2f})".format(*(100 * end for end in gain.interval)) if gain.interval else ""
    return f"{100 * gain.gain:+.2f} points{ends} on its {metric.title} of {baseline}"


def difference_text(difference: float, metric: Metric) -> str:
    return f"{100 * difference:+.1f} points" if metric.is_fraction else f"{difference:+.3g}"


def better_or_worse(difference: float, metric: Metric) -> str:
    size = difference_text(abs(difference), metric).lstrip("+")
    return f"{size} {'worse' if metric.sign * difference < 0 else 'better'}"
