"""Score a saved ensemble on labelled rows."""

import numpy as np

from autobayes.data.conforming import remarks_on
from autobayes.data.samples import Samples
from autobayes.ensemble.applying import adaptation_notes, groups_of, per_group, predictions, training_places
from autobayes.ensemble.predictor import Predictor
from autobayes.errors import InputError, listing
from autobayes.evaluation.estimate import estimate
from autobayes.evaluation.results import Evaluation
from autobayes.groups.recording import digests_of
from autobayes.parsing.cells import find_column
from autobayes.parsing.labels import UNKNOWN
from autobayes.tasks.objective import Objective


def evaluate(predictor: Predictor, samples: Samples, adapt_by: str | None = None, per: str | None = None) -> Evaluation:
    manifest = predictor.manifest
    samples = manifest.conformed(samples, adapt_by, per)
    notes = adaptation_notes(predictor, samples, adapt_by)
    p = predictions(predictor, samples, adapt_by)
    notes += remarks_on(samples, manifest.inputs)
    column, (y, kept) = samples.labels(manifest.label), manifest.labels_of(samples)
    notes += manifest.task.new_label_notes(column, y)
    if not kept.any():
        raise InputError(f"No row has a value of {column.name!r}, so there is nothing to score.")
    if not kept.all():
        notes.append(f"{(~kept).sum()} rows have no label, and are not scored.")
    if not adapt_by and (given := predictor.group.labelled) is not None and len(given):
        taught = kept & np.isin(predictor.by_piece(digests_of, samples.x, "Reading rows"), given)
        if not (kept := kept & ~taught).any():
            raise InputError("The model was adapted with the labels of these very rows. Score it on others.")
        if taught.any():
            notes.append(f"{taught.sum()} rows are not scored, since the model was adapted with their labels.")
    unit, groups = np.arange(len(y)), list[str]()
    if manifest.nuisances and find_column(manifest.nuisances[0], samples.names):
        name = manifest.nuisances[0]
        unit, groups = groups_of(samples, name, manifest)
        if seen := [groups[i] for i in np.flatnonzero(training_places(groups, manifest) != UNKNOWN)]:
            notes.append(f"Warning: the model was trained on {name} {listing(seen)}, so these are not new groups.")
    objective, rows = Objective.of(manifest.task, manifest.summary.estimate.metric), np.flatnonzero(kept)
    if per is None:
        return Evaluation(**dict(estimate(objective, y[rows], p[rows], unit[rows], groups)), notes=tuple(notes))
    pooled = per_group(predictor, samples, p, per)
    labelled = {i: own[kept[own]] for i, own in enumerate(pooled.places) if kept[own].any()}
    if mixed := [pooled.names[i] for i, own in labelled.items() if (y[own] != y[own[0]]).any()]:
        raise InputError(
            f"The rows of {pooled.column} {listing(mixed)} differ in their {column.name!r}, so one decision cannot be "
            "right or wrong for them. Leave out --per."
        )
    rows = np.array([own[0] for own in labelled.values()])
    scores = estimate(objective, y[rows], pooled.p[list(labelled)], unit[rows])
    return Evaluation(**dict(scores), per=pooled.column, notes=tuple(notes))
