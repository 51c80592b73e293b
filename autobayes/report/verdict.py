"""A search's result in a few sentences."""

from autobayes.ensemble.metrics import ACCURACY, METRICS
from autobayes.ensemble.results import Summary
from autobayes.report.text import AGAINST_GUESSING, beside_guessing, falls_back_on_model_a, gain_text, value_text


def _percent(value: float) -> str:
    return value_text(value, ACCURACY)


def verdict(summary: Summary) -> list[tuple[str, str]]:
    """Each finding, and its grounds."""
    found = [_expectation(summary), _nuisance(summary)]
    if flattery := summary.flattery:
        random, grouped = _percent(flattery.random), _percent(flattery.grouped)
        points = 100 * (flattery.random - flattery.grouped)
        finding = (
            f"would have flattered the result by {points:.1f} points of accuracy"
            if points >= 0.05
            else "would not have flattered the result"
        )
        grounds = (
            f"The first, untuned trial has an accuracy of {random} on random rows, and {grouped} on unseen groups."
        )
        found.append((f"A random split {finding}.", grounds))
    elif summary.unseen_groups:
        found.append(("What a random split would have claimed was not measured.", "The trial for it did not finish."))
    if adapted := summary.adapted:
        estimate, gain = adapted.estimate, adapted.over_rowwise
        grounds = f"Against row-wise prediction: {gain_text(gain, METRICS[estimate.metric])}."
        if gain.verdict == "probably helped":
            grounds += " These groups leave some doubt, but adapting won across the folds, so it is used."
        expected = beside_guessing(estimate.accuracy, estimate.interval, estimate.guessing_accuracy, ACCURACY)
        finding = f"After adapting to a group's unlabelled rows, expect an accuracy of {expected}."
        found.append((finding if adapted.members else "Adapting did not clearly help, so it changes nothing.", grounds))
    return found


def _expectation(summary: Summary) -> tuple[str, str]:
    """In the run's own metric."""
    estimate, metric, grounds = summary.estimate, METRICS[summary.estimate.metric], []
    where = "on a new group" if summary.unseen_groups else "on more rows like these"
    finding = f"Expect {value_text(estimate.score, metric)} {metric.title} {where}"
    finding += "." if estimate.guessing is None else f"; guessing gets {value_text(estimate.guessing, metric)}."
    if estimate.score_interval:
        ends = " to ".join(value_text(end, metric) for end in estimate.score_interval)
        grounds.append(f"The 95% interval of that mean is {ends}.")
    if (gain := summary.over_guessing) and gain.verdict in AGAINST_GUESSING:
        finding += f" The model {AGAINST_GUESSING[gain.verdict]}."
        grounds.append(f"Against giving every row the same answer, the majority's: {gain_text(gain, metric)}.")
    if metric is not ACCURACY:
        accuracy = beside_guessing(estimate.accuracy, estimate.interval, estimate.guessing_accuracy, ACCURACY)
        grounds.append(f"The accuracy is {accuracy}.")
    if not summary.unseen_groups:
        grounds.append("No whole group was held out, so this says nothing about new people, sessions or devices.")
    elif estimate.group_range:
        ends = " and ".join(map(_percent, estimate.group_range))
        grounds.append(f"For a single new {summary.nuisance}, the accuracy falls nine times in ten between {ends}.")
    return finding, " ".join(grounds)


def _nuisance(summary: Summary) -> tuple[str, str]:
    subject = "Modelling the nuisance" if summary.nuisance else "Searching other graphs"
    if (gain := summary.over_model_a) is None:
        return "There is no comparison with the plain classifier.", "That needs trials of it and of other graphs."
    outcome = {"helped": "beat", "hurt": "did worse than", "did not matter": "did not clearly beat"}[gain.verdict]
    pairs = "groups" if summary.nuisance else "rows"
    grounds = f"Paired over {pairs}, with a 95% interval: {gain_text(gain, METRICS[summary.estimate.metric])}."
    grounds += " Part of a gain may be the variety of the other graphs." * (gain.verdict == "helped")
    grounds += " So the ensemble has only the plain classifier's trials." * falls_back_on_model_a(summary)
    return f"{subject} {outcome} the plain classifier.", grounds
