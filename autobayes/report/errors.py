"""The report's section on the held-out errors."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from autobayes.ensemble.held_out import HeldOut
from autobayes.ensemble.predictor import Predictor
from autobayes.evaluation.estimate import estimate, group_scores
from autobayes.evaluation.results import Estimate, GroupScore, Summary
from autobayes.figures import Chart
from autobayes.parsing.cells import free_name
from autobayes.parsing.labels import places_by
from autobayes.report import charts
from autobayes.report.blocks import Block, Number, Paragraph, Pictures, Row, Table
from autobayes.report.data import MOST_GROUPS
from autobayes.report.scores import capitalised, title_of
from autobayes.tasks.metric import find_metric
from autobayes.tasks.objective import Objective

_SENSITIVITIES = (0.5, 0.8, 0.9, 0.95, 0.99)
_FULL_CHARTS = ("roc", "precision-recall")


def errors_section(predictor: Predictor) -> Iterator[Block]:
    summary, task = predictor.manifest.summary, predictor.manifest.task
    counted = f" Each {summary.nuisance} gets one decision and counts once, except where single rows are named."
    units = f"{summary.nuisance} groups" if summary.nuisance else "rows"
    yield Paragraph(
        f"All of this is on held-out rows, in {summary.validation}. In brackets are 95% intervals, which take {units} "
        f"as the independent units.{counted * bool(summary.of_rows)}"
    )
    yield _scores(summary)
    if summary.estimate.classes:
        yield _classes(summary.estimate, "Groups" if summary.of_rows else "Rows")
    if not predictor.sample:
        return
    rows, is_recorded = predictor.held_out(), predictor.sample.record is not None
    decided = replace(rows, per_group=bool(summary.of_rows) and is_recorded)
    first = ~pd.Index(rows.rows[rows.labelled]).duplicated()
    scored = group_scores(rows.objective.headline, *rows.scored, rows.groups, first) if summary.nuisance else []
    drawn = [chart for chart in task.charts(*decided.scored[:2]) if is_recorded or chart.name not in _FULL_CHARTS]
    yield Pictures.of([*drawn, *([_group_chart(summary, scored)] if scored else [])])
    if is_recorded and summary.estimate.positive is not None and summary.estimate.scores["auroc"].value is not None:
        yield _thresholds(decided)
    if scored and is_recorded:
        yield _groups(rows, scored, str(summary.nuisance))


def _scores(summary: Summary) -> Table:
    def row(name: str) -> Row:
        metric, score, of_rows = find_metric(name), summary.estimate.scores[name], summary.of_rows
        own = {"Held out": Number.of(score, metric), "Guessing": Number.of(score.guessing, metric)}
        single = {"Single rows": Number.of(of_rows.scores.get(name), metric)} if of_rows else {}
        return {"Score": title_of(metric, summary.estimate), **own, **single}

    caption = "Guessing gives every row the same answer."
    if summary.estimate.classes and summary.estimate.positive is None:
        caption += " All but the accuracy are means over the classes, each against the rest."
    if "auroc_within_folds" in summary.estimate.scores:
        caption += " The AUROC compares all the rows, which tends to understate it, since each fold has its own scale."
    return Table("scores", "Scores", caption, list(map(row, summary.estimate.scores)))


def _classes(found: Estimate, counted: str) -> Table:
    rows: list[Row] = [
        {
            "Class": str(each.label),
            counted: each.rows,
            **{capitalised(name): Number.of(score, find_metric(name)) for name, score in each.scores.items()},
        }
        for each in found.classes
    ]
    return Table("scores-by-class", "Each class against the rest", "A class's sensitivity is its recall.", rows)


def _thresholds(held_out: HeldOut) -> Table:
    task, rows = held_out.objective.task, list[Row]()
    for threshold in dict.fromkeys(map(held_out.threshold_for, _SENSITIVITIES)):
        deciding = Objective.of(task.with_threshold(threshold))
        scores = estimate(
            deciding, *held_out.scored, row=held_out.rows[held_out.labelled], only=task.class_metrics
        ).scores
        own = {capitalised(name): Number.of(scores[name], find_metric(name)) for name in task.class_metrics}
        rows.append({"Threshold": Number(threshold, str(threshold)), **own})
    caption = (
        f"Predicting {task.decision['positive']!r} from each probability on, as --threshold does. These thresholds "
        "were picked on the very rows that score them, so a new group may fall a little short."
    )
    return Table("thresholds", "Other thresholds", caption, rows)


def _group_chart(summary: Summary, scored: list[GroupScore]) -> Chart:
    found = summary.of_rows or summary.estimate
    caption = (
        "Each group's rows are scored by an ensemble that never saw it."
        if summary.unseen_groups
        else "Rows were held out, not whole groups of them."
    )
    title = f"{capitalised(find_metric(found.headline).title)} per group"
    return Chart(
        "groups", title, caption, lambda ax: charts.groups(ax, scored, found, str(summary.nuisance)), len(scored)
    )


def _groups(held_out: HeldOut, scored: list[GroupScore], nuisance: str) -> Table:
    (y, p, unit), task = held_out.scored, held_out.objective.task
    places = {held_out.groups[unit[rows[0]]]: rows for rows in places_by(unit) if unit[rows[0]] >= 0}
    worst = sorted(scored, key=lambda group: held_out.objective.headline.metric.sign * group.score)[:MOST_GROUPS]
    y, p = task.decoded(y, p)
    columns = {
        capitalised(metric.title): [
            Number.of(metric.score(y[own], p[own]), metric) for own in (places[g.group] for g in worst)
        ]
        for metric in map(task.metric, task.group_metrics)
    }
    columns = {title: cells for title, cells in columns.items() if any(cell.text for cell in cells)}
    name = free_name(nuisance, ["Rows", *columns])
    rows: list[Row] = [
        {name: group.group, "Rows": group.rows, **{title: cells[i] for title, cells in columns.items()}}
        for i, group in enumerate(worst)
    ]
    caption = "Of single rows, with the worst group first. A cell is empty where a group lacks the labels for it."
    return Table(
        "scores-by-group",
        "Each group",
        caption + f" Only {MOST_GROUPS:,} are listed." * (len(worst) < len(scored)),
        rows,
    )
