"""Apply a saved ensemble to samples from a file or from memory: predict, adapt by group, and score."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autobayes.data.cells import categorise
from autobayes.data.files import read_file
from autobayes.data.samples import Samples, find_column
from autobayes.data.splits import Indices
from autobayes.data.targets import UNKNOWN, as_column, match_labels
from autobayes.data.windows import cut_windows, long_table
from autobayes.ensemble.manifest import Manifest
from autobayes.ensemble.predictor import Predictor
from autobayes.errors import InputError, listing


def read_for(manifest: Manifest, path: Path, adapt_by: str | None = None) -> Samples:
    text = [manifest.label, *manifest.nuisances, *manifest.inputs.text_columns, *([adapt_by] if adapt_by else [])]
    return read_file(path, text, manifest.inputs.given_shape if manifest.inputs.modality == "image" else None)


def conformed(samples: Samples, manifest: Manifest, adapt_by: str | None = None) -> Samples:
    """The samples as the training data was: in windows, with the same channels, and its targets set apart."""
    schema = manifest.inputs
    if schema.rate and samples.rate and not np.isclose(schema.rate, samples.rate, rtol=0.01):
        raise InputError(
            f"These rows are sampled at {samples.rate:g} Hz, and the model's at {schema.rate:g}. Resample."
        )
    targets = [name for name in (manifest.label, *manifest.nuisances, adapt_by) if name]
    present = [found for name in targets if (found := find_column(name, samples.names))]
    if schema.windowing and np.ndim(samples.x) == 2:
        return cut_windows(long_table(samples, present), schema.windowing, schema.channels, present)
    if isinstance(samples.x, pd.DataFrame):
        if not schema.named and samples.x.shape[1:] != schema.given_shape:  # They upset the match by position.
            columns = dict(samples.column(name) for name in present)
            x = samples.x.drop(columns=[name for name in columns if name in samples.x.columns])
            return replace(samples, x=x, columns=samples.columns | columns)
    elif schema.channels and samples.channels and schema.channels != samples.channels:
        matches = {name: find_column(name, samples.channels) for name in schema.channels}
        if absent := [name for name, match in matches.items() if match is None]:
            raise InputError(f"The model needs channels that the data lacks: {listing(absent)}.")
        return replace(samples, x=np.take(samples.x, [samples.channels.index(m) for m in matches.values()], 1))
    return samples


def check_adaptable(manifest: Manifest, adapt_by: str | None) -> None:
    if adapt_by and manifest.summary.adapted is None:
        raise InputError("This run was searched without adaptation. Leave out --adapt-by, or search with --adapt.")
    if adapt_by and find_column(adapt_by, [manifest.label]):
        raise InputError(f"{adapt_by!r} is the label. Adapt by a column of groups, such as {manifest.nuisances[0]!r}.")


def adaptation_notes(manifest: Manifest, adapt_by: str | None) -> list[str]:
    if adapt_by and "adapted" not in manifest.ensembles:
        return ["Adapting did not help in the search, so these predictions are row-wise."]
    if adapt_by and not find_column(adapt_by, manifest.nuisances[:1]):
        return [f"Adapting to each {adapt_by}, though the search adapted to each {manifest.nuisances[0]}."]
    return []


def probabilities(predictor: Predictor, samples: Samples, adapt_by: str | None = None) -> NDArray[np.float32]:
    """With `adapt_by`, each group of that column is predicted after adapting to its own rows."""
    x = samples.x
    if adapt_by is None:
        return predictor.probabilities(x)
    groups, _ = groups_of(samples, adapt_by)
    p = np.empty((len(x), len(predictor.manifest.classes)), np.float32)
    for group, places in pd.Series(groups).groupby(groups).indices.items():
        rows = x.iloc[places] if isinstance(x, pd.DataFrame) else x[places]
        p[places] = (predictor if group == UNKNOWN else predictor.adapt(rows)).probabilities(rows)
    return p


def labels_of(samples: Samples, manifest: Manifest) -> tuple[Indices, list[str]]:
    """Each row's class, which is unknown if the samples have no label; and the values that are no class."""
    if not find_column(manifest.label, samples.names):
        return np.full(len(samples.x), UNKNOWN), []
    name, values = samples.column(manifest.label)
    return match_labels(as_column(values, name, len(samples.x)), manifest.classes)


def groups_of(samples: Samples, column: str) -> tuple[Indices, list[str]]:
    name, values = samples.column(column)
    return categorise(as_column(values, name, len(samples.x)), fold_case=True)
