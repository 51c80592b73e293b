"""Score a saved ensemble on labelled rows."""

import numpy as np

from autobayes.data.conforming import remarks_on
from autobayes.data.samples import Samples
from autobayes.ensemble.applying import adaptation_notes, groups_of, predictions, training_places
from autobayes.ensemble.predictor import Predictor
from autobayes.errors import InputError, listing
from autobayes.evaluation.estimate import estimate
from autobayes.evaluation.results import Evaluation
from autobayes.parsing.cells import find_column
from autobayes.parsing.labels import UNKNOWN
from autobayes.tasks.objective import Objective


def evaluate(predictor: Predictor, samples: Samples, adapt_by: str | None = None) -> Evaluation:
    manifest, notes = predictor.manifest, adaptation_notes(predictor.manifest, adapt_by)
    samples = manifest.conformed(samples, adapt_by)
    p = predictions(predictor, samples, adapt_by)
    notes += remarks_on(samples, manifest.inputs)
    column, (y, kept) = samples.labels(manifest.label), manifest.labels_of(samples)
    notes += manifest.task.new_label_notes(column, y)
    if not kept.any():
        raise InputError(f"No row has a value of {column.name!r}, so there is nothing to score.")
    if not kept.all():
        notes.append(f"{(~kept).sum()} rows have no label, and are not scored.")
    unit, groups = np.arange(len(y)), list[str]()
    if manifest.nuisances and find_column(manifest.nuisances[0], samples.names):
        name = manifest.nuisances[0]
        unit, groups = groups_of(samples, name, manifest)
        if seen := [groups[i] for i in np.flatnonzero(training_places(groups, manifest) != UNKNOWN)]:
            notes.append(f"Warning: the model was trained on {name} {listing(seen)}, so these are not new groups.")
    scores = estimate(
        Objective.of(manifest.task, manifest.summary.estimate.metric), y[kept], p[kept], unit[kept], groups
    )
    return Evaluation(**dict(scores), notes=tuple(notes))
