"""The one form in which the engine sees data."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autobayes.data.columns import table_schema
from autobayes.data.samples import Samples, find_column
from autobayes.data.schema import Modality, Schema, array_modality, as_measurements, pixel_range
from autobayes.data.targets import Nuisance, as_column, encode_labels, encode_nuisance
from autobayes.data.windows import cut_windows, long_table, plan_windows
from autobayes.errors import InputError, listing
from autobayes.plugin import Value

MOST_COLUMNS, MOST_VALUES_A_ROW = 200_000, 2**22


@dataclass(frozen=True)
class Roles:
    """What the columns of some samples are for."""

    label: str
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

    def __post_init__(self) -> None:
        if self.modality not in (None, "table", "signal", "image"):
            raise InputError(f"The modality {self.modality!r} is not one of: table, signal, image.")
        if self.rate is not None and not 0 < self.rate < np.inf:
            raise InputError(f"The sampling rate must be a positive number of hertz; got {self.rate}.")
        if self.stride and not self.window:
            raise InputError("A stride needs a window (--window N).")

    @property
    def text_columns(self) -> list[str]:
        return [
            self.label,
            *self.nuisances,
            *(name.rpartition(":")[0] for name in self.nuisances if ":" in name),
        ]


@dataclass(frozen=True)
class Dataset:
    x: NDArray[Any]
    y: NDArray[np.int64]
    """Each row's place in `classes`, or UNKNOWN."""
    label: str
    classes: tuple[Value, ...]
    nuisances: tuple[Nuisance, ...]
    schema: Schema
    parts: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """Each measurement node's places along the second axis of `x`. Empty when X is one node."""
    notes: tuple[str, ...] = ()

    def fingerprint(self) -> dict[str, Any]:
        """What a search must find unchanged in order to resume."""
        digest = hashlib.sha256(repr((self.classes, self.schema.model_dump_json())).encode())
        for array in (self.x, self.y, *(nuisance.codes for nuisance in self.nuisances)):
            digest.update(np.ascontiguousarray(array).data)
        return {
            "label": self.label,
            "nuisances": [f"{nuisance.name}:{nuisance.node_type}" for nuisance in self.nuisances],
            "measurements": {name: list(places) for name, places in self.parts.items()},
            "data": f"{len(self.y)} rows with checksum {digest.hexdigest()[:16]}",
        }


def build_dataset(samples: Samples, roles: Roles) -> Dataset:
    if roles.rate and samples.rate and not np.isclose(roles.rate, samples.rate):
        raise InputError(f"The data is sampled at {samples.rate:g} Hz, not {roles.rate:g}. Leave out the rate.")
    samples = replace(samples, x=as_measurements(samples.x), rate=roles.rate or samples.rate)
    most = MOST_COLUMNS if samples.x.ndim == 2 else MOST_VALUES_A_ROW
    if (values := math.prod(samples.x.shape[1:])) > most:
        raise InputError(f"A row has {values:,} values; the limit is {most:,}. Select or downsample, or swap the axes.")
    label, node_types = samples.column(roles.label)[0], _node_types(samples, roles)
    ignored = [samples.column(name)[0] for name in roles.ignore]
    notes, windowing = list(samples.notes), None
    if roles.window is not None:
        if samples.x.ndim != 2:
            raise InputError(f"A window needs a table with a row for each sample; this has shape {samples.x.shape}.")
        names = [label, *node_types]
        samples = long_table(samples, names)
        windowing, channels, window_notes = plan_windows(samples, roles.window, roles.stride, names, ignored)
        samples = cut_windows(samples, windowing, channels, names)
        notes += window_notes

    x = samples.x
    targets = {name: as_column(samples.column(name)[1], name, len(x)) for name in (label, *node_types)}
    y, classes, label_notes = encode_labels(targets[label], label)
    nuisances = tuple(
        encode_nuisance(targets[name], name, node_type, held_out=i == 0)
        for i, (name, node_type) in enumerate(node_types.items())
    )
    if x.ndim > 2:
        has_rate = samples.rate is not None and x.shape[1] <= x.shape[2]
        modality = array_modality(np.asarray(x), roles.modality or ("signal" if samples.channels or has_rate else None))
        details = {"rate": samples.rate, "channels": samples.channels, "windowing": windowing}
        pixels = pixel_range(np.asarray(x)) if modality == "image" else None
        schema = Schema.model_validate({"modality": modality, "given_shape": x.shape[1:], "pixels": pixels, **details})
    elif roles.modality in (None, "table"):
        if isinstance(x, pd.DataFrame):
            x = x.drop(columns=[name for name in x.columns if str(name) in (*targets, *ignored)])
        elif samples.channels:
            x = pd.DataFrame(x, columns=list(samples.channels))
        schema, column_notes = table_schema(pd.DataFrame(x, copy=False), targets)
        notes += column_notes
    else:
        raise InputError(f"Measurements of shape {x.shape} are a table. A long table of samples needs --window N.")
    encoded = schema.encode(x)
    parts = _parts(roles.measurements, schema, encoded.shape[1])
    return Dataset(encoded, y, label, classes, nuisances, schema, parts, tuple(label_notes + notes))


def _node_types(samples: Samples, roles: Roles) -> dict[str, str | None]:
    """Each nuisance's own name, and its node type if one is stated."""
    found: dict[str, str | None] = {}
    for spec in roles.nuisances:
        typed = ":" in spec and find_column(spec, samples.names) is None
        name, _, node_type = spec.rpartition(":") if typed else (spec, "", "")
        name = samples.column(name)[0]
        if name in (*found, samples.column(roles.label)[0]):
            raise InputError(f"The column {name!r} is given twice. Each label and nuisance needs its own.")
        found[name] = node_type or None
    return found


def _parts(groups: Mapping[str, Sequence[str | int]], schema: Schema, width: int) -> dict[str, tuple[int, ...]]:
    ends = np.cumsum([column.width for column in schema.columns])
    places = {c.name: range(end - c.width, end) for c, end in zip(schema.columns, ends, strict=True)}
    places = places or {str(name): range(i, i + 1) for i, name in enumerate(schema.channels or range(width))}
    parts: dict[str, tuple[int, ...]] = {}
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
