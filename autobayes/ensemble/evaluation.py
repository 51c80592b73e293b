"""Score a saved ensemble on labelled rows."""

import numpy as np

from autobayes.data.cells import find_column
from autobayes.data.conforming import remarks_on
from autobayes.data.samples import Samples
from autobayes.data.targets import UNKNOWN
from autobayes.ensemble.applying import (
    adaptation_notes,
    conformed,
    groups_of,
    labels_of,
    probabilities,
    training_places,
)
from autobayes.ensemble.estimate import score
from autobayes.ensemble.metrics import find_metric
from autobayes.ensemble.predictor import Predictor
from autobayes.ensemble.results import Evaluation
from autobayes.errors import InputError, listing


def evaluate(predictor: Predictor, samples: Samples, adapt_by: str | None = None) -> Evaluation:
    manifest, notes = predictor.manifest, adaptation_notes(predictor.manifest, adapt_by)
    samples = conformed(samples, manifest, adapt_by)
    p = probabilities(predictor, samples, adapt_by)
    notes += remarks_on(samples, manifest.inputs)
    name, (y, strangers) = samples.column(manifest.label)[0], labels_of(samples, manifest)
    if not np.isin(y, range(len(manifest.classes))).any():
        raise InputError(f"No row's {name!r} is one of the model's classes: {listing(manifest.classes)}.")
    if strangers:
        notes.append(f"These labels are not among the model's classes, and count as errors: {listing(strangers)}.")
        p = np.pad(p, ((0, 0), (0, len(strangers))))
    if unlabelled := int((y == UNKNOWN).sum()):
        notes.append(f"{unlabelled} rows have no label, and are not scored.")

    unit, groups = np.arange(len(y)), list[str]()
    if manifest.nuisances and find_column(manifest.nuisances[0], samples.names):
        name = manifest.nuisances[0]
        unit, groups = groups_of(samples, name, manifest)
        if seen := [groups[i] for i in np.flatnonzero(training_places(groups, manifest) != UNKNOWN)]:
            notes.append(f"Warning: the model was trained on {name} {listing(seen)}, so these are not new groups.")
    kept = y != UNKNOWN
    scores = score(find_metric(manifest.summary.estimate.metric), y[kept], p[kept], unit[kept], groups)
    return Evaluation(**dict(scores), notes=tuple(notes))
