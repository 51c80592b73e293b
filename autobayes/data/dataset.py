"""The one form in which the engine sees data."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autobayes.data.columns import table_schema
from autobayes.data.samples import Samples, find_column
from autobayes.data.schema import Schema, array_schema, as_measurements
from autobayes.data.targets import Nuisance, as_column, encode_labels, encode_nuisance
from autobayes.errors import InputError, listing
from autobayes.plugin import Value


@dataclass(frozen=True)
class Roles:
    """What the columns of some samples are for."""

    label: str
    nuisances: Sequence[str] = ()
    """Each is COLUMN or COLUMN:NODE_TYPE. Validation holds out groups of the first."""
    ignore: Sequence[str] = ()
    measurements: Mapping[str, Sequence[str | int]] = field(default_factory=dict)
    """Named groups of columns or channels, each its own node. The rest form one more."""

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
    samples = Samples(as_measurements(samples.x), samples.columns)
    x, rows = samples.x, len(samples.x)
    label, values = samples.column(roles.label)
    targets = {label: as_column(values, label, rows)}
    y, classes, notes = encode_labels(targets[label], label)

    nuisances: list[Nuisance] = []
    for spec in roles.nuisances:
        typed = ":" in spec and find_column(spec, samples.names) is None
        name, _, node_type = spec.rpartition(":") if typed else (spec, "", "")
        name, values = samples.column(name)
        if name in targets:
            raise InputError(f"The column {name!r} is given twice. Each label and nuisance needs its own.")
        targets[name] = as_column(values, name, rows)
        nuisances.append(encode_nuisance(targets[name], name, node_type or None, held_out=not nuisances))

    ignored = [samples.column(name)[0] for name in roles.ignore]
    if x.ndim == 2:
        if isinstance(x, pd.DataFrame):
            x = x.drop(columns=[name for name in x.columns if str(name) in (*targets, *ignored)])
        schema, column_notes = table_schema(pd.DataFrame(x, copy=False), targets)
        notes += column_notes
    else:
        schema = array_schema(np.asarray(x))
    encoded = schema.encode(x)
    parts = _parts(roles.measurements, schema, encoded.shape[1])
    return Dataset(encoded, y, label, classes, tuple(nuisances), schema, parts, tuple(notes))


def _parts(groups: Mapping[str, Sequence[str | int]], schema: Schema, width: int) -> dict[str, tuple[int, ...]]:
    ends = np.cumsum([column.width for column in schema.columns])
    places = {c.name: range(end - c.width, end) for c, end in zip(schema.columns, ends, strict=True)}
    places = places or {str(channel): range(channel, channel + 1) for channel in range(width)}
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
