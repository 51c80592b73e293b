"""Apply a saved ensemble to samples from a file or from memory: read them, match their groups, and predict."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from autobayes.data.files import read_file
from autobayes.data.measurements import rows_of
from autobayes.data.named import DATASETS, dataset_folder
from autobayes.data.samples import Samples
from autobayes.data.splits import Indices
from autobayes.ensemble.adapting import NothingMeasured, adapted, require_adaptable, timeline_in
from autobayes.ensemble.manifest import Manifest
from autobayes.ensemble.predictor import Predictor
from autobayes.errors import InputError, listing
from autobayes.groups.saved import TimePlan
from autobayes.parsing.cells import categorise, find_column, id_key, id_sets
from autobayes.parsing.labels import UNKNOWN, as_column, places_by


def read_for(manifest: Manifest, path: Path, *by: str | None) -> Samples:
    return read_file(path, [*manifest.targets(*by), *manifest.inputs.text_columns], manifest.inputs)


def conformed_keeping(
    manifest: Manifest, given: Samples, keep: Sequence[str], *by: str | None
) -> tuple[Samples, dict[str, NDArray[Any]]]:
    """Also each row's cells in the columns to `keep`. A window has those of its first row."""
    if is_long := bool(manifest.inputs.windowing and given.x.ndim == 2):
        samples = manifest.conformed(given, *by)
    else:
        samples = given = manifest.conformed(given, *by, *keep)
    rows = samples.index["first_row"] - 1 if is_long else slice(None)
    return samples, {name: as_column(v, name, len(given.x)).to_numpy()[rows] for name, v in map(given.column, keep)}


def training_samples(manifest: Manifest, run: Path | None, data_dir: Path | None = None) -> Samples | None:
    """Read again, if they are still where they were, and unchanged."""
    if dataset := manifest.source.dataset:
        named, home = DATASETS.get(dataset)(), dataset_folder(dataset, data_dir)
        return named.load(home, "train") if named.is_present(home) else None
    return read_for(manifest, file) if run and (file := manifest.source.unchanged_file(run)) else None


def check_adaptable(manifest: Manifest, adapt_by: str | None, per: str | None = None) -> None:
    if adapt_by:
        require_adaptable(manifest)
    for column in filter(None, (adapt_by, per)):
        if find_column(column, [manifest.label]):
            raise InputError(f"{column!r} is the label. Name a column of groups, such as a subject.")


def adaptation_notes(predictor: Predictor, samples: Samples, adapt_by: str | None) -> list[str]:
    manifest = predictor.manifest
    if not adapt_by:
        groups = several_groups(samples, manifest) if predictor.weights.group else []
        if not groups:
            return []
        name = manifest.nuisances[0]
        return [f"This run is adapted to one {name}, but these rows are of {listing(groups)}. See --adapt-by {name}."]
    if not manifest.adapts_without_labels:
        return ["Adapting without labels did not help in the search, so these predictions are row-wise."]
    notes = time_notes(samples, manifest, groups_of(samples, adapt_by, manifest)[0])
    if not find_column(adapt_by, manifest.nuisances[:1]):
        notes.append(f"Adapting to each {adapt_by}, though the search adapted to each {manifest.nuisances[0]}.")
    return notes


def several_groups(samples: Samples, manifest: Manifest) -> list[str]:
    """The names of the groups, if the samples name more than one."""
    name = manifest.nuisances[0]
    groups = groups_of(samples, name, manifest)[1] if find_column(name, samples.names) else []
    return groups if len(groups) > 1 else []


def time_notes(samples: Samples, manifest: Manifest, groups: Indices) -> list[str]:
    """Why rows that the model would smooth in time are not."""
    if not (clock := manifest.inputs.time) or manifest.groups.smoothing == TimePlan():
        return []
    if (timeline := timeline_in(samples, manifest, groups)) is None:
        return [f"The rows have no {clock.name!r}, so they are not smoothed in time."]
    if timeline.links(timeline.ordered(np.arange(len(groups)))).mean() < 0.5:
        return [f"Most rows follow a gap, so few are smoothed. In training, a step in time was {clock.tick:g}."]
    return []


def predictions(predictor: Predictor, samples: Samples, adapt_by: str | None = None) -> NDArray[np.float32]:
    """With `adapt_by`, each group of that column is predicted after adapting to its own rows."""
    if adapt_by is None:
        return predictor.predict(samples.x)
    groups, _ = groups_of(samples, adapt_by, predictor.manifest)
    timeline = timeline_in(samples, predictor.manifest, groups)
    p = np.empty((len(samples.x), predictor.manifest.task.head.width), np.float32)
    for places in places_by(groups):
        rows, own = rows_of(samples.x, places), predictor
        if groups[places[0]] != UNKNOWN:
            with suppress(NothingMeasured):
                own = adapted(predictor, rows, None, timeline and timeline.take(places))
        p[places] = own.predict(rows)
    return p


class PerGroup(NamedTuple):
    """One answer for each value of a column."""

    column: str
    names: list[str]
    places: list[Indices]
    """Each one's rows."""
    p: NDArray[np.float32]


def per_group(predictor: Predictor, samples: Samples, p: NDArray[np.float32], column: str) -> PerGroup:
    """Pool the rows' predictions `p`. Groups come in the order of their first rows."""
    (codes, names), name = groups_of(samples, column, predictor.manifest), samples.column(column)[0]
    lost = np.flatnonzero(codes == UNKNOWN)
    if len(lost) and len(lost := lost[~pd.isna(np.asarray(rows_of(samples.x, lost))).reshape(len(lost), -1).all(1)]):
        raise InputError(f"These rows have no {name!r}, so they belong to no group: {listing(lost + 1)}.")
    places = sorted((rows for rows in places_by(codes) if codes[rows[0]] != UNKNOWN), key=lambda rows: rows[0])
    if not places:
        raise InputError("Every row is empty.")
    pooled = torch.stack([predictor.group_model.pooled(torch.from_numpy(p[rows])) for rows in places])
    return PerGroup(name, [names[codes[rows[0]]] for rows in places], places, pooled.numpy())


def groups_of(samples: Samples, column: str, manifest: Manifest) -> tuple[Indices, list[str]]:
    """Each row's group, and their names. Ids that differ only in spelling are one group, as they were in training."""
    name, values = samples.column(column)
    codes, names = categorise(as_column(values, name, len(samples.x)), fold_case=True)
    place = id_sets(names, as_written=manifest.ids_as_written)
    return np.append(place, UNKNOWN)[codes], [names[i] for i in np.unique(place, return_index=True)[1]]


def training_places(groups: list[str], manifest: Manifest) -> Indices:
    """Each group's place among the training groups, under any of its ids, or UNKNOWN if it is new."""
    own = {name: i for i, name in enumerate(manifest.training_groups)}
    known = own | {alias: own[name] for alias, name in manifest.group_aliases.items()}
    key = partial(id_key, as_written=manifest.ids_as_written)
    places = {key(name): place for name, place in known.items()}
    return np.array([places.get(key(group), UNKNOWN) for group in groups], np.int64)
