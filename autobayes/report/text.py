"""Summaries and scores in plain words."""

from typing import TYPE_CHECKING

from autobayes.evaluation.results import Estimate, Evaluation, Gain, OwnModelResult, Summary
from autobayes.report.adapting import curve_lines, structure_text
from autobayes.report.classes import rare_text, recall_text
from autobayes.report.scores import Lines, beside_guessing, capitalised, count, difference_text, gain_text, title_of
from autobayes.tasks.metric import Metric, find_metric

if TYPE_CHECKING:
    from autobayes.export.distillation import DistillationCost


def _scores(estimate: Estimate, where: str, *, brief: bool = False) -> Lines:
    """The headline and the aim and, unless `brief`, the rest."""
    lines, main = [], (estimate.headline, estimate.metric)
    for name in dict.fromkeys(main if brief else (*main, *estimate.scores)):
        metric = find_metric(name)
        heading = f"{capitalised(metric.title)} {where}" if name in main else f"  {title_of(metric, estimate)}"
        lines.append((heading, beside_guessing(estimate.scores[name], metric)))
    if brief:
        return lines
    if estimate.positive is None and estimate.classes:
        lines.append(("  Recall by class", recall_text(estimate)))
    threshold = threshold_text(estimate.positive, estimate.threshold)
    return lines + [("Threshold", threshold)] * bool(threshold)


def threshold_text(positive: object = None, threshold: float | None = None) -> str:
    return "" if threshold is None else f"{positive!r} is predicted where its probability is at least {threshold}."


def _worst(estimate: Estimate, nuisance: str | None) -> Lines:
    if not (worst := estimate.worst_group):
        return []
    metric = find_metric(worst.metric)
    text = f"{metric.text(worst.score)} {metric.title} for {nuisance} {worst.group} ({count(worst.rows, 'row')})"
    return [(f"Worst of {estimate.groups} groups", text)]


def _gain(gain: Gain, metric: Metric, subject: str) -> str:
    doubt = ", as far as these groups show" * (gain.verdict == "did not matter")
    return f"{gain_text(gain, metric)}: {subject} {gain.verdict}{doubt}"


AGAINST_GUESSING = {"did not matter": "does not clearly beat guessing", "hurt": "is worse than guessing"}
"""By the verdict. Nothing needs saying of a model that beats it."""


def falls_back_on_model_a(summary: Summary) -> bool:
    hurt = summary.over_model_a is not None and summary.over_model_a.verdict == "hurt"
    return hurt and all(member.graph == "A" for member in summary.members)


def own_model_text(model: OwnModelResult, metric: Metric) -> str:
    if (gain := model.ensemble_gain) is None:
        return f"{model.title} did not finish: {model.error}"
    outcome = {"helped": "beats it", "hurt": "is behind it"}.get(gain.verdict, "does not clearly differ from it")
    own = f"{model.title} gets {metric.text(gain.baseline)} {metric.title}"
    return f"{own}. The ensemble {outcome}: {gain_text(gain, metric)}"


def summary_lines(summary: Summary) -> Lines:
    estimate = summary.estimate
    where = "on unseen groups" if summary.unseen_groups else "on held-out rows"
    lines = _scores(estimate, f"over {estimate.rows} unseen groups" if summary.of_rows else where)
    lines += _scores(summary.of_rows, "on their single rows", brief=True) if summary.of_rows else []
    lines += [("Rare classes", rare)] if (rare := rare_text(summary.estimate)) else []
    lines += _worst(estimate, summary.nuisance)
    metric, headline = find_metric(estimate.metric), find_metric(estimate.headline)
    if (gain := summary.over_guessing) and gain.verdict in AGAINST_GUESSING:
        lines.append(("Gain over guessing", f"{gain_text(gain, metric)}: the model {AGAINST_GUESSING[gain.verdict]}"))
    if summary.unseen_groups and (ends := estimate.group_range):
        lines.append(("One new group", f"{' to '.join(map(headline.text, ends))} {headline.title}, nine times in ten"))
    if summary.unseen_groups and (gap := summary.flattery):
        random, grouped = f"{headline.text(gap.random)} {headline.title}", headline.text(gap.grouped)
        text = f"would credit the first, untuned trial with {random}, where it gets {grouped} on unseen groups"
        lines.append(("A random split", text))
    lines += [("Your model", own_model_text(model, metric)) for model in summary.own_models]
    if summary.over_model_a:
        subject = "modelling the nuisance" if summary.nuisance else "the other graphs"
        action = ", so the ensemble has only model A" * falls_back_on_model_a(summary)
        lines.append(("Gain over model A", _gain(summary.over_model_a, metric, subject) + action))
    if adapted := summary.adapted:
        if adapted.is_used:
            lines += _scores(adapted.estimate, "after adapting", brief=True)
        action = ", so --adapt-by uses it" if adapted.over_rowwise.verdict.endswith("helped") else ""
        lacking = "labels or times" if adapted.has_lags else "labels"
        action = action if adapted.is_used else f", so without {lacking} predictions stay row-wise"
        lines.append(("Gain from adapting", _gain(adapted.over_rowwise, metric, "adapting") + action))
        if adapted.curve:
            lines += [("Structure", structure_text(adapted, summary.nuisance, metric)), *curve_lines(adapted, metric)]
    tried = f"{count(summary.trials, 'trial')} of {count(summary.graphs, 'graph')}"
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
    lines = _scores(
        evaluation, f"on {evaluation.rows} {f'{evaluation.per} groups' if evaluation.per else 'rows'}"
    ) + _worst(evaluation, nuisance)
    return lines + [("Note", note) for note in evaluation.notes]


def held_out_lines(estimate: Estimate, summary: Summary, *, per_group: bool) -> Lines:
    lines = _scores(estimate, f"on {estimate.rows} held-out {'groups' if per_group else 'rows'}")
    if summary.of_rows and not per_group:
        lines.append(
            ("Note", f"The search's estimate counts groups. For their decisions, add --per {summary.nuisance}.")
        )
    return lines


def distillation_lines(cost: "DistillationCost") -> Lines:
    metric = find_metric(cost.metric)
    agreement = f"{metric.text(cost.agreement)} {metric.title} against the ensemble, on {cost.rows} held-out rows"
    if cost.score is None or cost.ensemble_score is None:
        lacking = "not measured: that needs the training rows, with their labels and groups"
        return [("Agreement", agreement), ("On held-out folds", lacking)]
    theirs = f"{metric.text(cost.ensemble_score)} ({difference_text(cost.score - cost.ensemble_score, metric)})"
    own = f"{metric.text(cost.score)}, against the ensemble's {theirs}"
    return [("Agreement", agreement), (f"{capitalised(metric.title)} on unseen groups", own)]
