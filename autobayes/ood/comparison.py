"""Judge detectors on sets of rows that are known to be unusual."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from autobayes.data.samples import Samples
from autobayes.errors import InputError
from autobayes.ood.detectors import ACTIVATION_STEPS, DETECTORS
from autobayes.ood.fitted import FittedDetector
from autobayes.ood.images import converted
from autobayes.ood.metrics import OODScores, auin, auroc, fpr95
from autobayes.ood.scorer import OODScorer

if TYPE_CHECKING:
    from autobayes.ensemble.predictor import Predictor


class Detection(BaseModel, frozen=True):
    """One detector on one set of unusual rows. All figures are fractions."""

    set: str
    detector: str
    auroc: float
    fpr95: float
    auin: float
    fnr: float
    """The share of usual rows that the run's threshold rejects."""
    flagged: float
    """The share of this set that it rejects."""
    accuracy: float | None
    end_to_end_accuracy: float | None


@dataclass(frozen=True)
class Reading:
    """One set of rows, as the detectors and the ensemble see it."""

    scores: dict[str, OODScores]
    telltale: tuple[str, NDArray[Any]]
    unit_means: NDArray[Any]
    unit_spreads: NDArray[Any]
    """Of what the first fold's last layer reads."""
    right: NDArray[np.bool_] | None
    """Of the labelled rows, if there are any and the task's answers are right or wrong."""
    labelled: NDArray[np.bool_] | slice


def detectors_for(scorer: OODScorer, names: Sequence[str] = ()) -> list[FittedDetector]:
    """By default the run's own, and then every other that its sample allows, alone and after each step."""
    if not names:
        task = type(scorer.task)
        plain = [name for name, plugin in DETECTORS.serving(task).items() if not plugin.reads_earlier_layers]
        stepped = [f"{step}+{name}" for step in ACTIVATION_STEPS.serving(task) for name in plain]
        names = [scorer.own.chain.name, *(plain + stepped if scorer.sample else ())]
    return [scorer.fitted(name) for name in dict.fromkeys(names)]


def read(predictor: "Predictor", samples: Samples, detectors: Sequence[FittedDetector], *, usual: bool) -> Reading:
    manifest, task = predictor.manifest, predictor.manifest.task
    if manifest.inputs.modality == "image":
        samples = replace(samples := samples.abridged(), x=converted(samples.x, manifest.inputs))
    samples = manifest.conformed(samples).abridged()
    rows, scores, features = predictor.encode(samples.x), [], []
    for by_fold in predictor.ood.activations(rows):
        scores.append([detector.score(by_fold).numpy() for detector in detectors])
        features.append(by_fold[0].features.numpy())
    p, units = predictor.of_encoded(rows), np.concatenate(features)
    y, labelled = manifest.labels_of(samples) if usual else (np.zeros(len(p)), np.zeros(len(p), bool))
    right = task.is_right(y[labelled], p[labelled]) if labelled.any() else None
    by_name = {detector.chain.name: row for detector, row in zip(detectors, np.hstack(scores), strict=True)}
    return Reading(by_name, task.telltale(p), units.mean(0), units.std(0), right, labelled)


def held_out_reading(scorer: OODScorer, detectors: Sequence[FittedDetector]) -> Reading:
    """The search's own held-out rows, each as its own fold saw it."""
    if not (sample := scorer.sample):
        raise InputError("This run has no readable sample.safetensors. Give usual rows to compare with (--in FILE).")
    p, units = sample.predictions.numpy(), sample.folds[0].held_out.float().numpy()
    scores, right = {d.chain.name: d.held_out for d in detectors}, scorer.task.is_right(sample.labels.numpy(), p)
    return Reading(scores, scorer.task.telltale(p), units.mean(0), units.std(0), right, slice(None))


def compare(usual: Reading, unusual: Mapping[str, Reading], detectors: Sequence[FittedDetector]) -> list[Detection]:
    found = []
    for name, reading in unusual.items():
        for detector in detectors:
            ours, theirs = usual.scores[detector.chain.name], reading.scores[detector.chain.name]
            accepted, right, labelled = ours <= detector.threshold, usual.right, usual.labelled
            found.append(
                Detection(
                    set=name,
                    detector=detector.chain.name,
                    auroc=auroc(ours, theirs),
                    fpr95=fpr95(ours, theirs),
                    auin=auin(ours, theirs),
                    fnr=1 - accepted.mean(),
                    flagged=(theirs > detector.threshold).mean(),
                    accuracy=None if right is None else right.mean(),
                    end_to_end_accuracy=None if right is None else (right & accepted[labelled]).mean(),
                )
            )
    return found
