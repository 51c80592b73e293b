"""Judge detectors on sets of rows that are known to be unusual."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from autobayes.data.samples import Samples
from autobayes.data.targets import UNKNOWN
from autobayes.ensemble.applying import conformed, labels_of
from autobayes.ensemble.predictor import Predictor
from autobayes.ensemble.results import Detection
from autobayes.ensemble.watch import Fitted
from autobayes.errors import InputError
from autobayes.ood.detectors import ACTIVATION_STEPS, DETECTORS
from autobayes.ood.images import converted
from autobayes.ood.metrics import Scores, auin, auroc, fpr95


@dataclass(frozen=True)
class Reading:
    """One set of rows, as the detectors and the ensemble see it."""

    scores: dict[str, Scores]
    entropy: Scores
    unit_means: NDArray[Any]
    unit_spreads: NDArray[Any]
    """Of what the first fold's last layer reads."""
    right: NDArray[np.bool_] | None
    labelled: NDArray[np.bool_] | None


def detectors_for(predictor: Predictor, names: Sequence[str] = ()) -> list[Fitted]:
    """By default the run's own, and then every other that its sample allows, alone and after each step."""
    watch = predictor.watch
    if not names:
        plain = [name for name, plugin in DETECTORS.available().items() if not plugin.reads_earlier_layers]
        stepped = [f"{step}+{name}" for step in ACTIVATION_STEPS.available() for name in plain]
        names = [watch.own.chain.name, *(plain + stepped if watch.sample else ())]
    return [watch.fitted(name) for name in dict.fromkeys(names)]


def read(predictor: Predictor, samples: Samples, detectors: Sequence[Fitted], *, usual: bool) -> Reading:
    manifest = predictor.manifest
    if manifest.inputs.modality == "image":
        samples = replace(samples, x=converted(samples.x, manifest.inputs))
    samples = conformed(samples, manifest)
    scores, features = [], []
    for by_fold in predictor.watch.activations(samples.x):
        scores.append([detector.score(by_fold).numpy() for detector in detectors])
        features.append(by_fold[0].features.numpy())
    p, units = predictor.probabilities(samples.x), np.concatenate(features)
    right = labelled = None
    if usual and ((y := labels_of(samples, manifest)[0]) != UNKNOWN).any():
        right, labelled = p.argmax(1) == y, y != UNKNOWN
    by_name = {detector.chain.name: row for detector, row in zip(detectors, np.hstack(scores), strict=True)}
    return Reading(by_name, entr(p).sum(1), units.mean(0), units.std(0), right, labelled)


def held_out_reading(predictor: Predictor, detectors: Sequence[Fitted]) -> Reading:
    """The search's own held-out rows, each as its own fold saw it."""
    if not (sample := predictor.watch.sample):
        raise InputError("This run has no readable sample.safetensors. Give usual rows to compare with (--in FILE).")
    p, units = sample["held_out.probabilities"].numpy(), sample["0.held_out"].float().numpy()
    right = p.argmax(1) == sample["held_out.labels"].numpy()
    scores = {detector.chain.name: detector.held_out for detector in detectors}
    return Reading(scores, entr(p).sum(1), units.mean(0), units.std(0), right, np.ones_like(right))


def compare(usual: Reading, unusual: Mapping[str, Reading], detectors: Sequence[Fitted]) -> list[Detection]:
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
                    accuracy=None if right is None else right[labelled].mean(),
                    end_to_end_accuracy=None if right is None else (right & accepted)[labelled].mean(),
                )
            )
    return found
