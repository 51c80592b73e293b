"""The report: one HTML page with no script and no link to anything outside it."""

import base64
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from autobayes.ensemble.estimate import group_scores
from autobayes.ensemble.metrics import calibration_error
from autobayes.ensemble.predictor import Predictor
from autobayes.graphs.blueprint import Design
from autobayes.graphs.named import parse_design
from autobayes.report import charts
from autobayes.report.figures import encoded, figure
from autobayes.report.graphs import describe, draw_panels
from autobayes.report.verdict import verdict
from autobayes.search.points import POINTS
from autobayes.store.outputs import Outputs
from autobayes.store.records import Trial, ranked
from autobayes.training.trial import Recipe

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
        "The search": list(_of_trials(predictor, finished)),
        "Mistakes and confidence": list(_of_answers(predictor)),
        "What the network sees": list(_of_latent(predictor)),
    }
    html = _TEMPLATES.get_template("page.html").render(
        title=title,
        manifest=manifest,
        summary=summary,
        verdict=verdict(summary),
        graphs=graphs,
        sections=sections,
        trials={trial.id: trial for trial in trials},
        first=min(finished, key=lambda trial: trial.id, default=None),
        best=next(iter(finished), None),
        has_sample=bool(predictor.watch.sample),
        version=metadata.version("autobayes"),
    )
    return Report(html, [p for pictures in (*(g["pictures"] for g in graphs), *sections.values()) for p in pictures])


def _picture(name: str, title: str, caption: str, chart: Callable[..., None], *arguments: Any) -> Picture:
    drawing = figure(4.6, 3.5)
    chart(drawing.subplots(), *arguments)
    return Picture(name, title, caption, encoded(drawing, "svg"))


def _design(trial: Trial) -> Design:
    blueprint = Recipe.model_validate(trial.recipe).network.blueprint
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


def _sampled(predictor: Predictor, *names: str) -> list[Any]:
    return [predictor.watch.sample[name].numpy() for name in names]


def _of_groups(predictor: Predictor) -> Iterator[Picture]:
    manifest, summary = predictor.manifest, predictor.manifest.summary
    if summary.nuisance and predictor.watch.sample:
        labels, guesses, units = _sampled(predictor, "scored.labels", "scored.guesses", "scored.units")
        scored = group_scores(labels == guesses, units, manifest.training_groups)
        caption = (
            "Each group is scored by an ensemble that never saw it."
            if summary.unseen_groups
            else "Rows were held out, not whole groups of them."
        )
        yield _picture(
            "groups", "Accuracy per group", caption, charts.groups, scored, summary.estimate, summary.nuisance
        )
    held_out = predictor.watch.own.held_out
    scores = {"held-out rows": held_out}
    if predictor.watch.sample:
        p, labels = _sampled(predictor, "held_out.probabilities", "held_out.labels")
        scores = {"classified rightly": held_out[p.argmax(1) == labels], "wrongly": held_out[p.argmax(1) != labels]}
    caption = f"The {manifest.guard.detector} detector on held-out rows. The threshold accepts 95% of them."
    yield _picture("ood", "OOD scores", caption, charts.ood_scores, scores, manifest.guard.threshold)


def _of_trials(predictor: Predictor, trials: Sequence[Trial]) -> Iterator[Picture]:
    if trials:
        caption = "The best trial is picked by these very scores, which flatters it. The ensemble is cross-fitted."
        yield _picture("progress", "Progress", caption, charts.progress, trials, predictor.manifest.summary.estimate)
        yield _picture("size", "Accuracy against size", "Each dot is a trial.", charts.size, trials)
    if probed := [trial for trial in trials if trial.leakage]:
        caption = "Trials with a latent. Further left, less of the nuisance can be read from it."
        yield _picture("leakage", "Accuracy against nuisance leakage", caption, charts.leakage, probed)


def _of_answers(predictor: Predictor) -> Iterator[Picture]:
    if predictor.watch.sample:
        labels, guesses, confidence = _sampled(predictor, "scored.labels", "scored.guesses", "scored.confidence")
        caption = "Percent of each true class, on held-out rows."
        yield _picture("confusion", "Confusion", caption, charts.confusion, labels, guesses, predictor.manifest.classes)
        error = 100 * calibration_error(confidence, labels == guesses)
        caption = f"On the dotted line, confidence can be taken at its word. The mean gap (ECE) is {error:.1f} points."
        yield _picture("calibration", "Calibration", caption, charts.reliability, confidence, labels == guesses)


def _of_latent(predictor: Predictor) -> Iterator[Picture]:
    if predictor.watch.sample:
        manifest = predictor.manifest
        training, held_out, labels, groups = _sampled(
            predictor, "0.training", "0.held_out", "latent.labels", "latent.groups"
        )
        rows, places = charts.embedded(np.concatenate([training, held_out], dtype=np.float32))
        caption = f"t-SNE of what the classifier of trial {manifest.guard.trial} reads. Crosses are held-out rows."
        is_held_out = rows >= len(training)
        yield _picture(
            "latent-label",
            f"Latent space by {manifest.label}",
            caption,
            charts.latent,
            places,
            labels[rows],
            manifest.classes,
            is_held_out,
        )
        if nuisance := manifest.summary.nuisance:
            caption = "The same points. Where colours keep apart within a class, the nuisance is still there."
            yield _picture(
                "latent-nuisance",
                f"Latent space by {nuisance}",
                caption,
                charts.latent,
                places,
                groups[rows],
                manifest.training_groups,
                is_held_out,
            )
