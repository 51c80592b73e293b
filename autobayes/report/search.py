"""The report's sections on adapting, on the graphs and on the search."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from autobayes.ensemble.predictor import Predictor
from autobayes.evaluation.results import Summary
from autobayes.figures import Chart, encoded, figure
from autobayes.graphs.blueprint import Design
from autobayes.graphs.named import parse_design
from autobayes.learners.learner import Recipe
from autobayes.report import charts
from autobayes.report.adapting import expected_text
from autobayes.report.blocks import Block, Number, Paragraph, Picture, Pictures, Row, Table
from autobayes.report.graphs import describe, draw_panels
from autobayes.report.scores import better_or_worse, capitalised
from autobayes.search.points import POINTS
from autobayes.store.records import Trial, ranked
from autobayes.tasks.metric import find_metric

_GRAPHS_SHOWN = 3


@dataclass(frozen=True)
class Panels(Pictures):
    """The three views of one graph."""

    kind: ClassVar[str] = "panels"
    title: str
    caption: str


def calibration_section(summary: Summary) -> Iterator[Block]:
    if not (summary.adapted and (curve := summary.adapted.curve)):
        return
    metric = find_metric(summary.estimate.metric)
    caption = "Each held-out group was given so many of its own rows, and then scored. The table has the details."
    dots = sum(point.kind in ("labelled", "unlabelled") for point in curve)
    draw = partial(charts.calibration, curve=curve, metric=metric)
    yield Pictures.of([Chart("calibration", "What a new group's rows are worth", caption, draw, dots)])
    rows: list[Row] = [
        {
            "Given": point.scenario,
            "Rows": point.rows,
            "Groups": point.groups,
            "Row-wise": Number.of(point.rowwise, metric),
            "Adapted": Number(point.score, expected_text(point, metric)),
        }
        for point in curve
    ]
    caption = (
        f"The {metric.title} on the same rows, before and after adapting, on the search's folds. In brackets is the "
        "change. A small group gives fewer rows than are asked for."
    )
    yield Table("calibration", "Each way of calibrating", caption, rows)


def graphs_section(predictor: Predictor, trials: Sequence[Trial]) -> Iterator[Block]:
    """Of the finished trials, best first."""
    yield Paragraph(
        "X is the measurement, Y the label, S a nuisance and Z a latent. A winning graph is not proof of causal "
        "structure: it is the network that predicted best, and others often come within the noise of it."
    )
    leaders = list({trial.graph: trial for trial in reversed(trials)}.values())
    for place, trial in enumerate(ranked(leaders)[:_GRAPHS_SHOWN], 1):
        design, drawings = _design(trial), [figure(3.1, 3.2) for _ in range(3)]
        draw_panels(design, [drawing.subplots() for drawing in drawings])
        pictures = [
            Picture(f"graph{place}-{kind}", "", f"The {kind} view of graph {trial.graph}", encoded(drawing, "svg"))
            for kind, drawing in zip(("bayesian", "inference", "network"), drawings, strict=True)
        ]
        blocks = "; ".join(describe(design)["blocks"])
        caption = blocks.replace("classifier", predictor.manifest.task.estimator_type or "predictor")
        yield Panels(pictures, f"{_title(trial)}: {trial.outcome}", caption)


def _title(trial: Trial) -> str:
    return trial.title.replace("  ", " · ")


def _design(trial: Trial) -> Design:
    blueprint = Recipe.model_validate(trial.recipe).blueprint
    design = parse_design(POINTS.get(trial.graph, (trial.graph,))[0], blueprint.variables)
    return Design(design.graph, design.order, learned_priors=bool(blueprint.priors))


def search_section(predictor: Predictor, trials: Sequence[Trial]) -> Iterator[Block]:
    summary = predictor.manifest.summary
    estimate = summary.of_rows or summary.estimate
    metric, by_id = find_metric(estimate.headline), {trial.id: trial for trial in trials}
    score = estimate.scores[metric.name].value
    text = (
        f"The ensemble combines {len(summary.members)} of {summary.trials} trials by the {summary.meta_learner} "
        f"meta-learner, and its {metric.title} on single rows is {metric.text(score)}."
    )
    if trials and score is not None:
        first, best = (better_or_worse(score - (t.headline or 0), metric) for t in (by_id[min(by_id)], trials[0]))
        text += (
            f" That is {first} than the first trial, and {best} than the best one, whose score is flattered by its "
            "having been picked with hindsight."
        )
    yield Paragraph(text)
    rows: list[Row] = [
        {
            "Trial": member.trial,
            "Member": _title(trial) if (trial := by_id.get(member.trial)) else member.graph,
            "Weight": Number(member.weight, f"{member.weight:.1%}"),
            f"{capitalised(metric.title)} alone": Number.of(trial.headline if trial else None, metric),
        }
        for member in sorted(summary.members, key=lambda member: -member.weight)
    ]
    yield Table("ensemble", "The ensemble", "", rows)
    yield Pictures.of([*_of_trials(summary, trials), _of_unusual_rows(predictor), *_of_latent(predictor)])


def _of_trials(summary: Summary, trials: Sequence[Trial]) -> Iterator[Chart]:
    estimate = summary.of_rows or summary.estimate
    against = f"{capitalised((metric := find_metric(estimate.headline)).title)} against"
    caption = "The best trial is picked by these very scores, which flatters it. The ensemble is cross-fitted."
    yield Chart("progress", "Progress", caption, lambda ax: charts.progress(ax, trials, estimate), len(trials))
    sized = [trial for trial in trials if trial.measurements["parameters"]]
    yield Chart(
        "size", f"{against} size", "Each dot is a trial.", lambda ax: charts.size(ax, sized, metric), len(sized)
    )
    probed = [trial for trial in trials if trial.leakage]
    caption = "Trials with a latent. Further left, less of the nuisance can be read from it."
    yield Chart(
        "leakage", f"{against} nuisance leakage", caption, lambda ax: charts.leakage(ax, probed, metric), len(probed)
    )


def _of_unusual_rows(predictor: Predictor) -> Chart:
    manifest, sample, held_out = predictor.manifest, predictor.sample, predictor.ood.own.held_out
    right = manifest.task.is_right(sample.ood.labels.numpy(), sample.ood.predictions.numpy()) if sample else None
    scores = (
        {"held-out rows": held_out}
        if right is None
        else {"answered rightly": held_out[right], "wrongly": held_out[~right]}
    )
    caption = f"The {manifest.ood.detector} detector on held-out rows. The threshold accepts 95% of them."
    return Chart("ood", "OOD scores", caption, lambda ax: charts.ood_scores(ax, scores, manifest.ood.threshold))


def _of_latent(predictor: Predictor) -> Iterator[Chart]:
    if not predictor.sample:
        return
    manifest, sample = predictor.manifest, predictor.sample.ood
    first, strata = sample.folds[0], sample.strata.numpy()
    rows, places = charts.embedded(np.concatenate([first.training, first.held_out], dtype=np.float32))

    def chart(name: str, by: str, caption: str, codes: Any, names: Sequence[object]) -> Chart:
        arguments = places, codes[rows], names, rows >= len(first.training)
        return Chart(f"latent-{name}", f"Latent space by {by}", caption, lambda ax: charts.latent(ax, *arguments))

    caption = f"t-SNE of what the last layer of trial {manifest.ood.trial} reads. Crosses are held-out rows."
    yield chart("label", manifest.label, caption, strata, manifest.task.stratum_names(strata.max() + 1))
    if nuisance := manifest.summary.nuisance:
        caption = "The same points. Where colours keep apart among like labels, the nuisance is still there."
        yield chart("nuisance", nuisance, caption, sample.groups.numpy(), manifest.training_groups)
