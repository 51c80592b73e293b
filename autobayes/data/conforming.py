"""Hold new rows to what a model expects. Predicting, scoring, adapting, detecting and exporting all come this way."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from autobayes.data.epoching import cut_for_model
from autobayes.data.lazy import LazyArray
from autobayes.data.measurements import as_measurements, has_names
from autobayes.data.samples import Samples
from autobayes.data.schema import Column, Schema, Windowing
from autobayes.data.totals import without_totals
from autobayes.data.windows import cut_windows, recut
from autobayes.errors import InputError, listing
from autobayes.parsing.cells import categorise, find_column, places_among


def conform(samples: Samples, schema: Schema, targets: Sequence[str], labels: Collection[str] = ()) -> Samples:
    """The samples as the training data was, ready for `schema.encode`, with any of the `targets` set apart.

    `labels` are words that mean a class here, whatever else they may mean.
    """
    if samples.recordings:
        samples = cut_for_model(samples, schema)
    elif schema.epoching and schema.epoching.band and not samples.epoching:
        samples = samples.noting(
            "These rows are taken to be filtered already, from {:g} to {:g} Hz.".format(*schema.epoching.band)
        )
    if schema.rate and samples.rate and not np.isclose(schema.rate, samples.rate, rtol=0.01):
        raise InputError(
            f"These rows are sampled at {samples.rate:g} Hz, and the model's at {schema.rate:g}. Resample."
        )
    samples = replace(samples, x=as_measurements(_as_batch(samples.x, schema)))
    present = list(dict.fromkeys(found for name in targets if (found := find_column(name, samples.names))))
    if samples.spelling and isinstance(samples.x, pd.DataFrame):
        known = {word.casefold() for word in labels} | {word for c in schema.columns for word in c.categories or ()}
        samples = without_totals(samples, known, schema.formats)
    if samples.cut and schema.channels:
        columns = tuple(Column(name=name, position=i) for i, name in enumerate(schema.channels))
        return recut(samples, schema.windowing or Windowing(length=0, stride=0, columns=columns))
    if schema.windowing and samples.x.ndim == 2:
        return cut_windows(samples, schema.windowing, present)
    if schema.modality == "table":
        return _by_position(samples, schema, present)
    if isinstance(samples.x, pd.DataFrame):
        raise InputError(f"The model reads {schema.modality}s of shape {schema.given_shape}, but this is a table.")
    samples = _in_time(_by_channel(samples, schema), schema)
    return (
        replace(samples, x=samples.x.stored()) if isinstance(samples.x, LazyArray) and samples.x.is_small else samples
    )


def _as_batch(x: Any, schema: Schema) -> Any:
    """One window or picture is a batch of one."""
    if schema.modality != "table" and not has_names(x) and getattr(x, "shape", None) == schema.given_shape:
        return np.asarray(x)[None]
    return x


def _by_position(samples: Samples, schema: Schema, targets: Sequence[str]) -> Samples:
    x = samples.x
    if schema.named and samples.channels and x.ndim == 2:
        return replace(samples, x=samples.frame, channels=())
    if isinstance(x, pd.DataFrame) and not schema.named and x.shape[1:] != schema.given_shape:
        timed = [find_column(schema.time.name, samples.names)] if schema.time else []
        columns = dict(samples.column(name) for name in (*targets, *timed) if name)  # They upset the match by position.
        return replace(samples, x=x.drop(columns=[n for n in columns if n in x]), columns=samples.columns | columns)
    return samples


def _by_channel(samples: Samples, schema: Schema) -> Samples:
    if not (schema.channels and samples.channels) or schema.channels == samples.channels:
        return samples
    matches = {name: find_column(name, samples.channels) for name in schema.channels}
    if absent := [name for name, match in matches.items() if match is None]:
        raise InputError(f"The model needs channels that the data lacks: {listing(absent)}.")
    x = np.take(samples.x, [samples.channels.index(match) for match in matches.values()], 1)
    return replace(samples, x=x, channels=schema.channels)


def _in_time(samples: Samples, schema: Schema) -> Samples:
    """Epochs, cropped to the stretch after the event that the model knows."""
    if schema.start is None or samples.start is None or not schema.rate:
        return samples
    first, length = round((schema.start - samples.start) * schema.rate), schema.given_shape[-1]
    if (first, length) == (0, samples.x.shape[-1]):
        return samples
    if first < 0 or first + length > samples.x.shape[-1]:
        spans = ((samples.start, samples.x.shape[-1]), (schema.start, length))
        theirs, ours = (f"tmin={start:g} to tmax={start + (n - 1) / schema.rate:g}" for start, n in spans)
        raise InputError(f"These epochs run from {theirs}, but the model needs {ours}. Cut them again.")
    return replace(samples, x=np.asarray(samples.x)[..., first : first + length], start=schema.start)


def remarks_on(samples: Samples, schema: Schema) -> list[str]:
    """What the user should know of conformed rows, all of which are answered."""
    notes, x = list(samples.notes), samples.x
    timed = [clock.name for clock in schema.windowing.clocks if clock.periods] if schema.windowing else []
    if timed and samples.cut and not any(find_column(name, samples.cut.table.columns) for name in timed):
        notes.append(f"Without the column {timed[0]!r}, the sampling rate is taken to be that of training.")
    if not isinstance(x, pd.DataFrame):
        return notes
    by_name = schema.named and has_names(x)
    used = x.iloc[:, schema.positions_in(x) if by_name else [column.position for column in schema.columns]]
    if len(empty := np.flatnonzero(used.isna().all(axis=1))):
        notes.append(f"These rows have no measurement, so their predictions are guesses: {listing(empty + 1)}.")
    for i, column in enumerate(schema.columns):
        if column.categories is not None:
            texts = categorise(used.iloc[:, i], fold_case=True)[1]
            places = places_among([text.casefold() for text in texts], column.categories)
            if new := [repr(text) for text, place in zip(texts, places, strict=True) if place < 0]:
                notes.append(f"The model knows nothing of these values of {column.name!r}: {listing(new)}.")
    return notes
