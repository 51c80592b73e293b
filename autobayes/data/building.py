"""From samples, and the roles of their columns, to an audited data set."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from autobayes.data.audit.checks import COPIES, Audit
from autobayes.data.columns import TableReading, table_schema
from autobayes.data.dataset import Dataset
from autobayes.data.epoching import cut_for_training
from autobayes.data.folds import OwnFolds
from autobayes.data.lazy import LazyArray, stored
from autobayes.data.long_tables import Wanted, planned_windows
from autobayes.data.measurements import Modality, array_modality, as_measurements, excerpt
from autobayes.data.nuisances import encode_nuisance
from autobayes.data.pixels import PixelScale
from autobayes.data.samples import Samples, Spelling
from autobayes.data.schema import Epoching, Schema
from autobayes.data.timeline import clock_of, sorted_samples, timeline_of, with_tick
from autobayes.data.totals import without_added_rows
from autobayes.errors import InputError, listing, nearest
from autobayes.parsing.cells import find_column
from autobayes.parsing.labels import UNKNOWN, as_column
from autobayes.parsing.numbers import settle_numbers
from autobayes.settings import validated
from autobayes.tasks.metric import find_metric
from autobayes.tasks.task import choose_task

MOST_COLUMNS, MOST_VALUES_A_ROW = 200_000, 2**22
_INSPECTED_CELLS = 2**20


@dataclass(frozen=True)
class Roles:
    """What the columns of some samples are for."""

    label: str | None = None
    nuisances: Sequence[str] = ()
    """Each is COLUMN or COLUMN:NODE_TYPE. Validation holds out groups of the first."""
    ignore: Sequence[str] = ()
    measurements: Mapping[str, Sequence[str | int]] = field(default_factory=dict)
    """Named groups of columns or channels, each its own node. The rest form one more."""
    modality: Modality | None = None
    rate: float | None = None
    window: int | None = None
    """Cut a long table into windows of this many rows."""
    stride: int | None = None
    keep: Sequence[str | int] = ()
    """What the audit must leave as it is."""
    task: str | None = None
    metric: str | None = None
    """Where no task is named, this and the labels decide it."""
    time: str | None = None
    """The column that gives the order of each group's rows."""
    folds: Any = None
    """The user's own: the name of a column, or a scikit-learn splitter."""
    positive: object = None
    """Of two classes, the one that is to be found."""
    epoch: tuple[float, float] | None = None
    band: tuple[float, float] | None = None
    events: Sequence[str] = ()
    """With `window` and `stride`, how continuous recordings are cut."""

    def __post_init__(self) -> None:
        if self.modality not in (None, "table", "signal", "image"):
            raise InputError(f"The modality {self.modality!r} is not one of: table, signal, image.")
        if self.rate is not None and not 0 < self.rate < np.inf:
            raise InputError(f"The sampling rate must be a positive number of hertz; got {self.rate}.")
        if self.stride and not self.window:
            raise InputError("A stride needs a window (--window N).")

    @property
    def text_columns(self) -> list[str]:
        untyped = (name.rpartition(":")[0] for name in self.nuisances if ":" in name)
        return [self.label or "class", *self.nuisances, *untyped, *[self.folds] * isinstance(self.folds, str)]


def build_dataset(samples: Samples, roles: Roles, intake: Callable[[Dataset], Dataset] = lambda data: data) -> Dataset:
    """`intake` may choose among the rows before any is read for the audit."""
    if not (wanted := roles.label or samples.label):
        raise InputError("Say which column to predict, with --label COL.")
    samples, roles = _in_rows(samples, roles, wanted)
    samples = _checked(samples, roles)
    label = samples.column(wanted)[0]
    node_types = _node_types(samples, roles, label)
    ignored, audit = [samples.column(name)[0] for name in roles.ignore], Audit(_kept(samples, roles))
    named = list(dict.fromkeys([label, *node_types, *_folds_column(samples, roles, label)]))
    samples = replace(samples, index={"row": np.arange(1, len(samples.x) + 1)} | samples.index)
    if isinstance(samples.x, pd.DataFrame):
        samples = without_added_rows(samples, samples.labels(label))
    task_type = choose_task(samples.labels(label), roles.task, find_metric(roles.metric) if roles.metric else None)
    clock = None if roles.time is None else clock_of(samples, roles.time)
    if clock and clock.name in named:
        raise InputError(f"The column {clock.name!r} is given twice. The time needs its own.")
    ignored += [clock.name] if clock and clock.name not in audit.keep else []
    if roles.window is not None:
        samples = sorted_samples(samples, clock, list(node_types)[:1]) if clock else samples
        flowing, time = [label] * task_type.flows, clock.name if clock else None
        samples = planned_windows(
            samples,
            Wanted(roles.window, roles.stride, named, flowing, ignored, time, named[1 + len(node_types) :]),
            audit,
        )
    targets = {name: as_column(samples.column(name)[1], name, len(samples.x)) for name in named}
    task = task_type.settle(labels := samples.labels(label))
    task = task if roles.positive is None else task.with_positive(roles.positive)
    strata = task.strata(y := task.encode(labels))
    unlabelled = int((strata == UNKNOWN).sum())
    notes = [f"{unlabelled} rows have no label (empty or NA), and serve as unlabelled rows."] * bool(unlabelled)
    nuisances = [
        encode_nuisance(targets[n], n, kind, held_out=i == 0) for i, (n, kind) in enumerate(node_types.items())
    ]
    if nuisances:
        nuisances[0], id_notes = audit.ids(nuisances[0])
        notes += id_notes
    if samples.x.ndim > 2:
        x, schema, column_notes = samples.x, _array_schema(samples, roles.modality), list[str]()
    else:
        ignored += named[1 + len(nuisances) :]
        compared = {name: targets[name] for name in (label, *node_types)}
        x, schema, column_notes = _table(samples, roles.modality, compared, ignored, audit.keep)

    groups = nuisances[0].codes if nuisances else np.zeros_like(strata)
    # The clocks of a long table were sought before it was cut.
    schema, clock_notes = (schema, []) if samples.cut or samples.epoching else audit.clocks(schema, x, groups, strata)
    clock = clock and with_tick(clock, samples, groups)
    schema = schema.with_offsets_for(x).model_copy(update={"time": clock})
    parts, notes = _parts(roles.measurements, schema), [*notes, *samples.notes, *column_notes, *clock_notes]
    data = Dataset(schema.encode_lazily(x), y, task.given(labels, y), label, task, tuple(nuisances), schema, parts)
    origin = {"row": np.arange(1, len(y) + 1)} | {name: np.asarray(values) for name, values in samples.index.items()}
    timeline, folds = timeline_of(samples, clock, groups) if clock else None, _own_folds(samples, roles, data)
    data = intake(replace(data, notes=tuple(notes), timeline=timeline, folds=folds, origin=origin))
    data = audit.rows(replace(data, x=stored(data.x)))
    return replace(data, notes=(*data.notes, *task.notes(labels, data.y)))


def _in_rows(samples: Samples, roles: Roles, label: str) -> tuple[Samples, Roles]:
    """With continuous recordings cut, and with the nuisance that the files' layout means if the user names none."""
    usual = next((name for name in samples.nuisances if not find_column(label, [name])), None)
    if usual and not roles.nuisances:
        samples = samples.noting(f"No nuisance was named, so each {usual} is taken for a group.")
        roles = replace(roles, nuisances=[usual])
    if not samples.recordings:
        if roles.epoch or roles.band or roles.events:
            raise InputError(
                "--epoch, --band and --event are for continuous recordings, such as EDF files. These rows are "
                "cut already."
            )
        return samples, roles
    if any(np.size(values) for values in samples.columns.values()):
        raise InputError("Recordings have no rows until they are cut. Name columns, such as 'event' and 'file'.")
    how = {name: getattr(roles, name) for name in Epoching.model_fields} | {"events": tuple(map(str, roles.events))}
    samples = cut_for_training(samples, validated(Epoching, how), roles.rate)
    if find_column(label, ["event"]) and pd.isna(samples.columns["event"]).all():
        raise InputError(
            "No annotation has a duration, so no window has an event. Use --epoch TMIN TMAX, or another --label."
        )
    return samples, replace(roles, window=None, stride=None)


def _folds_column(samples: Samples, roles: Roles, label: str) -> list[str]:
    if not isinstance(roles.folds, str):
        return []
    try:
        name = samples.column(roles.folds)[0]
    except InputError as error:
        raise InputError(f"The folds are a number of at least 2, 'all', or a column. {error}") from None
    if name == label:
        raise InputError(f"The column {label!r} is given twice. The folds need their own.")
    return [name]


def _own_folds(samples: Samples, roles: Roles, data: Dataset) -> OwnFolds | None:
    if roles.folds is None:
        return None
    if isinstance(roles.folds, str):
        name, values = samples.column(roles.folds)
        return OwnFolds.of_column(name, as_column(values, name, len(data.y)))
    groups = next((n.codes if pd.isna(n.given).any() else n.given for n in data.nuisances), None)
    return OwnFolds.of_splitter(roles.folds, samples.x, data.given, groups)


def _checked(samples: Samples, roles: Roles) -> Samples:
    if roles.rate and samples.rate and not np.isclose(roles.rate, samples.rate):
        raise InputError(f"The data is sampled at {samples.rate:g} Hz, not {roles.rate:g}. Leave out the rate.")
    x = as_measurements(samples.x)
    most = MOST_COLUMNS if x.ndim == 2 else MOST_VALUES_A_ROW
    if (values := math.prod(x.shape[1:])) > most:
        raise InputError(f"A row has {values:,} values; the limit is {most:,}. Select or downsample, or swap the axes.")
    return replace(samples, x=x, rate=roles.rate or samples.rate)


def _array_schema(samples: Samples, stated: Modality | None) -> Schema:
    x = samples.x if isinstance(samples.x, LazyArray) else np.asarray(samples.x)
    has_rate = samples.rate is not None and x.shape[1] <= x.shape[2]
    modality = array_modality(x, stated or ("signal" if samples.channels or has_rate else None))
    return Schema(
        modality=modality,
        given_shape=x.shape[1:],
        units=(samples.spelling or Spelling()).units,
        rate=samples.rate,
        start=samples.start,
        channels=samples.channels,
        windowing=samples.cut.windowing if samples.cut else None,
        epoching=samples.epoching,
        pixels=PixelScale.of(excerpt(x, _INSPECTED_CELLS)) if modality == "image" else None,
    )


def _table(
    samples: Samples,
    stated: Modality | None,
    targets: Mapping[str, "pd.Series[Any]"],
    ignored: Collection[str],
    keep: Collection[str],
) -> tuple[Any, Schema, list[str]]:
    """The measurements alone, with their numbers read; their schema; and notes."""
    x, spelling = samples.x, samples.spelling or Spelling()
    if stated not in (None, "table"):
        raise InputError(f"Measurements of shape {x.shape} are a table. A long table of samples needs --window N.")
    if isinstance(x, pd.DataFrame):
        x = x.drop(columns=[name for name in x.columns if str(name) in (*targets, *ignored)])
    elif samples.channels or x.dtype.kind not in "biuf":
        x = samples.frame
    frame, formats = settle_numbers(x if isinstance(x, pd.DataFrame) else samples.frame, spelling.decimal, ())
    schema, notes = table_schema(frame, TableReading(targets, formats, spelling.decimal, keep))
    return frame if isinstance(x, pd.DataFrame) else x, schema.model_copy(update={"units": spelling.units}), notes


def _node_types(samples: Samples, roles: Roles, label: str) -> dict[str, str | None]:
    """Each nuisance's own name, and its node type if one is stated."""
    found: dict[str, str | None] = {}
    for spec in roles.nuisances:
        typed = ":" in spec and find_column(spec, samples.names) is None
        name, _, node_type = spec.rpartition(":") if typed else (spec, "", "")
        name = samples.column(name)[0]
        if name in (*found, label):
            raise InputError(f"The column {name!r} is given twice. Each label and nuisance needs its own.")
        found[name] = node_type or None
    return found


def _kept(samples: Samples, roles: Roles) -> set[str]:
    """By their own names. Columns and channels that have none go by their numbers."""
    kept, is_unnamed = set(), not (samples.channels or isinstance(samples.x, pd.DataFrame))
    for wanted in map(str, roles.keep):
        names = [*samples.names, *samples.channels, *map(str, range(samples.x.shape[1] * is_unnamed))]
        if name := find_column(wanted, dict.fromkeys([*names, COPIES])):
            kept.add(name)
        elif samples.cut and find_column(wanted, map(str, samples.cut.table.columns)):
            raise InputError(f"These windows were cut without {wanted!r}. Give keep=[{wanted!r}] to autobayes.windows.")
        else:
            raise InputError(
                f"There is no column {wanted!r} to keep. Did you mean {nearest(wanted, [*names, COPIES])!r}?"
            )
    return kept


def _parts(groups: Mapping[str, Sequence[str | int]], schema: Schema) -> dict[str, tuple[int, ...]]:
    places, parts = dict(schema.places), dict[str, tuple[int, ...]]()
    for part, members in groups.items():
        if not members:
            raise InputError(f"The measurement {part!r} has no columns or channels.")
        for member in members:
            name = find_column(str(member), places)
            if name is None:
                raise InputError(
                    f"The measurement {part!r} names {member!r}, which is not a column or channel in use, "
                    f"or is named twice. These are free: {listing(places) or 'none'}."
                )
            parts[part] = (*parts.get(part, ()), *places.pop(name))
    if parts and places:
        parts["(the rest)"] = tuple(place for span in places.values() for place in span)
    return parts if len(parts) > 1 else {}
