"""A search's result in a few sentences."""

from autobayes.evaluation.results import Estimate, RandomSplitGap, Summary
from autobayes.report.adapting import structure_text
from autobayes.report.classes import rare_text
from autobayes.report.scores import beside_guessing, difference_text, gain_text
from autobayes.report.text import AGAINST_GUESSING, falls_back_on_model_a, own_model_text, threshold_text
from autobayes.tasks.metric import Metric, find_metric
from autobayes.tasks.task import Task


def verdict(summary: Summary, task: Task) -> list[tuple[str, str]]:
    """Each finding, and its grounds."""
    metric, headline = find_metric(summary.estimate.metric), find_metric(summary.estimate.headline)
    found = [
        _expectation(summary),
        *_classes(summary.estimate),
        _nuisance(summary, f"the plain {task.estimator_type or 'model'}"),
    ]
    found += [(f"Your model: {model.title}.", f"{own_model_text(model, metric)}.") for model in summary.own_models]
    if summary.unseen_groups and (gap := summary.flattery):
        found.append(_random_split(gap, headline))
    elif summary.unseen_groups:
        found.append(("What a random split would have claimed was not measured.", "The trial for it did not finish."))
    if adapted := summary.adapted:
        gain = adapted.over_rowwise
        grounds = f"Against row-wise prediction: {gain_text(gain, metric)}."
        if gain.verdict == "probably helped":
            grounds += " These groups leave some doubt, but some graphs clearly won, so it is used."
        expected = beside_guessing(adapted.estimate.scores[headline.name], headline)
        finding = f"After adapting to a group's unlabelled rows, the {headline.title} to expect is {expected}."
        unused = "Adapting without labels did not clearly help, so it changes nothing."
        found.append((finding if adapted.is_used else unused, grounds))
        if adapted.curve:
            grounds = (
                "A link is named if the best graph with it clearly beat the best graph without, on held-out groups."
            )
            found.append((structure_text(adapted, summary.nuisance, metric), grounds))
    return found


def _classes(estimate: Estimate) -> list[tuple[str, str]]:
    rare, needed = rare_text(estimate), ("sensitivity", "specificity", "auroc")
    if estimate.positive is None or not all(name in estimate.scores for name in needed):
        return [("Some classes are rare, and accuracy says little of them.", rare)] * bool(rare)
    (sensitivity, specificity, auroc), metric = map(estimate.scores.__getitem__, needed), find_metric("auroc")
    finding = (
        f"For class {estimate.positive!r}, the sensitivity is {metric.text(sensitivity.value)} and the specificity "
        f"{metric.text(specificity.value)}."
    )
    grounds = (
        f"The AUROC is {beside_guessing(auroc, metric)}.",
        threshold_text(estimate.positive, estimate.threshold),
        rare,
    )
    return [(finding, " ".join(filter(None, grounds)))]


def _random_split(gap: RandomSplitGap, metric: Metric) -> tuple[str, str]:
    random, grouped, flattery = (
        metric.text(gap.random),
        metric.text(gap.grouped),
        metric.sign * (gap.random - gap.grouped),
    )
    finding = "would not have flattered the result"
    if flattery > 0 and random != grouped:
        finding = f"would have flattered the {metric.title} by {difference_text(flattery, metric).lstrip('+')}"
    grounds = (
        f"The {metric.title} of the first, untuned trial is {random} on random rows, and {grouped} on unseen groups."
    )
    return f"A random split {finding}.", grounds


def _expectation(summary: Summary) -> tuple[str, str]:
    """In the run's own metric."""
    estimate, metric, grounds = summary.estimate, find_metric(summary.estimate.metric), []
    where = "on a new group" if summary.unseen_groups else "on more rows like these"
    if summary.of_rows:
        where = "over new groups, with one decision for each"
    finding = f"Expect {metric.text(estimate.score)} {metric.title} {where}"
    finding += "." if estimate.guessing is None else f"; guessing gets {metric.text(estimate.guessing)}."
    if estimate.score_interval:
        ends = " to ".join(metric.text(end) for end in estimate.score_interval)
        grounds.append(f"The 95% interval of that mean is {ends}.")
    if summary.of_rows:
        grounds.append(f"A single row gets {metric.text(summary.of_rows.score)}.")
    if (gain := summary.over_guessing) and gain.verdict in AGAINST_GUESSING:
        finding += f" The model {AGAINST_GUESSING[gain.verdict]}."
        grounds.append(f"Against giving every row the same answer: {gain_text(gain, metric)}.")
    if (other := find_metric(estimate.headline)).name != estimate.metric:
        grounds.append(f"The {other.title} is {beside_guessing(estimate.scores[other.name], other)}.")
    if not summary.unseen_groups:
        grounds.append("No nuisance's groups were held out, so do not take this for new people, sessions or devices.")
    elif estimate.group_range:
        headline = find_metric(estimate.headline)
        ends = " and ".join(map(headline.text, estimate.group_range))
        grounds.append(
            f"For a single new {summary.nuisance}, the {headline.title} falls nine times in ten between {ends}."
        )
    return finding, " ".join(grounds)


def _nuisance(summary: Summary, plain: str) -> tuple[str, str]:
    subject = "Modelling the nuisance" if summary.nuisance else "Searching other graphs"
    if (gain := summary.over_model_a) is None:
        return f"There is no comparison with {plain}.", "That needs trials of it and of other graphs."
    outcome = {"helped": "beat", "hurt": "did worse than", "did not matter": "did not clearly beat"}[gain.verdict]
    pairs = "groups" if summary.nuisance else "rows"
    grounds = f"Paired over {pairs}, with a 95% interval: {gain_text(gain, find_metric(summary.estimate.metric))}."
    grounds += " Part of a gain may be the variety of the other graphs." * (gain.verdict == "helped")
    grounds += f" So the ensemble has only {plain}'s trials." * falls_back_on_model_a(summary)
    return f"{subject} {outcome} {plain}.", grounds
