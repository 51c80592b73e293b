"""The report: one HTML page with no script and no link to anything outside it."""

import base64
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from autobayes.ensemble.predictor import Predictor
from autobayes.evaluation.estimate import group_scores
from autobayes.figures import encoded, figure
from autobayes.graphs.blueprint import Design
from autobayes.graphs.named import parse_design
from autobayes.learners.learner import Recipe
from autobayes.report import charts
from autobayes.report.adapting import adapted_lines, expected_text
from autobayes.report.graphs import describe, draw_panels
from autobayes.report.scores import better_or_worse, capitalised
from autobayes.report.verdict import verdict
from autobayes.search.points import POINTS
from autobayes.store.outputs import Outputs
from autobayes.store.records import Trial, ranked
from autobayes.tasks.metric import find_metric
from autobayes.tasks.objective import Objective

_GRAPHS_SHOWN = 3
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("autobayes.report", "."), autoescape=True, undefined=jinja2.StrictUndefined
)


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    caption: str
    svg: bytes

    @property
    def uri(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg).decode()


@dataclass(frozen=True)
class Report:
    html: str
    pictures: list[Picture]

    def save(self, outputs: Outputs, path: Path, figures: Path | None) -> None:
        """The page and, in the folder `figures`, each picture. If one of them is refused, none is written."""
        files = {path: self.html.encode()}
        if figures:
            figures.mkdir(parents=True, exist_ok=True)
            files |= {figures / f"{picture.name}.svg": picture.svg for picture in self.pictures}
        for target in files:
            outputs.check(target)
        for target, content in files.items():
            outputs.write(target, content)


def build_report(predictor: Predictor, trials: Sequence[Trial], title: str) -> Report:
    manifest, summary = predictor.manifest, predictor.manifest.summary
    finished = [t for t in ranked(list(trials)) if (t.status, t.stage, t.adaptive) == ("finished", "full", False)]
    leaders = list({trial.graph: trial for trial in reversed(finished)}.values())
    graphs = [_graph(place, trial) for place, trial in enumerate(ranked(leaders)[:_GRAPHS_SHOWN], 1)]
    sections = {
        "Groups and unusual rows": list(_of_groups(predictor)),
        "Calibration to a new group": list(_of_calibration(predictor)),
        "The search": list(_of_trials(predictor, finished)),
        "Mistakes and confidence": _of_answers(predictor),
        "What the model sees": list(_of_latent(predictor)),
    }
    aim = find_metric(summary.estimate.metric)
    html = _TEMPLATES.get_template("page.html").render(
        title=title,
        manifest=manifest,
        summary=summary,
        verdict=verdict(summary, manifest.task),
        metric=(metric := find_metric(summary.estimate.headline)),
        headline=(summary.of_rows or summary.estimate).scores[metric.name].value,
        curve=[(point, expected_text(point, aim)) for point in summary.adapted.curve] if summary.adapted else [],
        aim=aim,
        adapted_to=adapted_lines(predictor)[0][1] if predictor.weights.group else None,
        difference=partial(better_or_worse, metric=metric),
        graphs=graphs,
        sections=sections,
        trials={trial.id: trial for trial in trials},
        first=min(finished, key=lambda trial: trial.id, default=None),
        best=next(iter(finished), None),
        has_sample=predictor.sample is not None,
        version=metadata.version("autobayes"),
    )
    return Report(html, [p for pictures in (*(g["pictures"] for g in graphs), *sections.values()) for p in pictures])


def _picture(name: str, title: str, caption: str, chart: Callable[..., None], *arguments: Any) -> Picture:
    drawing = figure(4.6, 3.5)
    chart(drawing.subplots(), *arguments)
    return Picture(name, title, caption, encoded(drawing, "svg"))


def _design(trial: Trial) -> Design:
    blueprint = Recipe.model_validate(trial.recipe).blueprint
    design = parse_design(POINTS.get(trial.graph, (trial.graph,))[0], blueprint.variables)
    return Design(design.graph, design.order, learned_priors=bool(blueprint.priors))


def _graph(place: int, trial: Trial) -> dict[str, Any]:
    design, drawings = _design(trial), [figure(3.1, 3.2) for _ in range(3)]
    draw_panels(design, [drawing.subplots() for drawing in drawings])
    pictures = [
        Picture(f"graph{place}-{kind}", "", f"The {kind} view of graph {trial.graph}", encoded(drawing, "svg"))
        for kind, drawing in zip(("bayesian", "inference", "network"), drawings, strict=True)
    ]
    return {"trial": trial, "pictures": pictures, "blocks": describe(design)["blocks"]}


def _of_groups(predictor: Predictor) -> Iterator[Picture]:
    manifest, summary, sample = predictor.manifest, predictor.manifest.summary, predictor.sample
    if summary.nuisance and sample:
        headline, (y, p, units) = (
            Objective.of(manifest.task),
            map(np.asarray, (sample.labels, sample.predictions, sample.units)),
        )
        scored = group_scores(headline, y, p, units, manifest.training_groups)
        caption = (
            "Each group is scored by an ensemble that never saw it."
            if summary.unseen_groups
            else "Rows were held out, not whole groups of them."
        )
        title = f"{capitalised(headline.metric.title)} per group"
        yield _picture(
            "groups", title, caption, charts.groups, scored, summary.of_rows or summary.estimate, summary.nuisance
        )
    held_out = predictor.ood.own.held_out
    right = manifest.task.is_right(sample.ood.labels.numpy(), sample.ood.predictions.numpy()) if sample else None
    scores = (
        {"held-out rows": held_out}
        if right is None
        else {"answered rightly": held_out[right], "wrongly": held_out[~right]}
    )
    caption = f"The {manifest.ood.detector} detector on held-out rows. The threshold accepts 95% of them."
    yield _picture("ood", "OOD scores", caption, charts.ood_scores, scores, manifest.ood.threshold)


def _of_calibration(predictor: Predictor) -> Iterator[Picture]:
    summary = predictor.manifest.summary
    if summary.adapted and summary.adapted.curve:
        caption = "Each held-out group was given so many of its own rows, and then scored. The table has the details."
        arguments = summary.adapted.curve, find_metric(summary.estimate.metric)
        yield _picture("calibration", "What a new group's rows are worth", caption, charts.calibration, *arguments)


def _of_trials(predictor: Predictor, trials: Sequence[Trial]) -> Iterator[Picture]:
    estimate = predictor.manifest.summary.of_rows or predictor.manifest.summary.estimate
    against = f"{capitalised((metric := find_metric(estimate.headline)).title)} against"
    if trials:
        caption = "The best trial is picked by these very scores, which flatters it. The ensemble is cross-fitted."
        yield _picture("progress", "Progress", caption, charts.progress, trials, estimate)
    if sized := [trial for trial in trials if trial.measurements["parameters"]]:
        yield _picture("size", f"{against} size", "Each dot is a trial.", charts.size, sized, metric)
    if probed := [trial for trial in trials if trial.leakage]:
        caption = "Trials with a latent. Further left, less of the nuisance can be read from it."
        yield _picture("leakage", f"{against} nuisance leakage", caption, charts.leakage, probed, metric)


def _of_answers(predictor: Predictor) -> list[Picture]:
    sample = predictor.sample
    drawn = predictor.manifest.task.charts(sample.labels.numpy(), sample.predictions.numpy()) if sample else ()
    return [_picture(chart.name, chart.title, chart.caption, chart.draw) for chart in drawn]


def _of_latent(predictor: Predictor) -> Iterator[Picture]:
    if not predictor.sample:
        return
    manifest, sample = predictor.manifest, predictor.sample.ood
    first, strata = sample.folds[0], sample.strata.numpy()
    rows, places = charts.embedded(np.concatenate([first.training, first.held_out], dtype=np.float32))

    def picture(name: str, by: str, caption: str, codes: Any, names: Sequence[object]) -> Picture:
        arguments = places, codes[rows], names, rows >= len(first.training)
        return _picture(f"latent-{name}", f"Latent space by {by}", caption, charts.latent, *arguments)

    caption = f"t-SNE of what the last layer of trial {manifest.ood.trial} reads. Crosses are held-out rows."
    yield picture("label", manifest.label, caption, strata, manifest.task.stratum_names(strata.max() + 1))
    if nuisance := manifest.summary.nuisance:
        caption = "The same points. Where colours keep apart among like labels, the nuisance is still there."
        yield picture("nuisance", nuisance, caption, sample.groups.numpy(), manifest.training_groups)
