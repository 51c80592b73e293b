"""The audit: each check, the safe action that it takes, and what it tells the user."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autobayes.data.audit.clocks import find_clock_channels, find_clocks
from autobayes.data.audit.copies import find_copies
from autobayes.data.audit.giveaways import find_giveaways
from autobayes.data.cells import loose_key
from autobayes.data.dataset import Dataset
from autobayes.data.measurements import spaced
from autobayes.data.schema import Schema
from autobayes.data.targets import UNKNOWN, Nuisance
from autobayes.errors import InputError, listing

COPIES = "copies"
"""What to keep in order that repeated rows are left as they are."""

_LOPSIDED, _RARE = 0.85, 20


@dataclass(frozen=True)
class Audit:
    keep: Collection[str] = ()
    """What the user wants left as it is: columns, channels, a nuisance's ids, or COPIES."""

    def ids(self, nuisance: Nuisance) -> tuple[Nuisance, list[str]]:
        """Splitting one person in two would leak, while merging two costs only a group."""
        if nuisance.name in self.keep:
            return replace(nuisance, as_written=True), []
        if all(level.isdigit() and (level[0] != "0" or len(level) == 1) for level in nuisance.levels):
            return nuisance, []
        merged = nuisance.merged(pd.factorize(pd.Series([loose_key(level.casefold()) for level in nuisance.levels]))[0])
        if not merged.aliases:
            return nuisance, []
        pairs = listing((f"{alias} and {level}" for alias, level in merged.aliases.items()), 3)
        return merged, [
            f"Warning: these ids of {nuisance.name} differ only in spelling, so each pair is one group, "
            f"in one fold: {pairs}. {_override(nuisance.name, 'keep them apart')}"
        ]

    def clocks(self, schema: Schema, x: Any, groups: NDArray[np.int64], y: NDArray[np.int64]) -> list[str]:
        """The columns or channels of `x` that tell the time, other than those to keep."""
        names = list(schema.places)
        if schema.modality == "table":
            by_position = {column.position: column.name for column in schema.columns}
            found = [by_position[i] for i in find_clocks(pd.DataFrame(x, copy=False), list(by_position), groups, y)]
        else:
            found = [names[i] for i in find_clock_channels(x, groups, y)] if schema.modality == "signal" else []
        return [name for name in found if name not in self.keep]

    def rows(self, data: Dataset) -> Dataset:
        """With copies merged or left out, and with notes on those, on giveaways and on imbalance."""
        if not {COPIES, *(nuisance.name for nuisance in data.nuisances[:1])} & set(self.keep):
            data = _without_copies(data)
        return replace(data, notes=(*data.notes, *_giveaways(data), *_imbalance(data)))


def without_clocks(schema: Schema, clocks: Sequence[str]) -> tuple[Schema, list[str]]:
    if not clocks:
        return schema, []
    danger = "Where the classes come in a fixed order, a clock predicts them and says nothing of the measurements."
    if len(clocks) == len(schema.places):
        return schema, [f"Warning: nothing is left to learn from but clocks: {listing(clocks)}. {danger}"]
    return schema.without(clocks), [
        f"Warning: left out as a clock, which only counts up or down within each group: {listing(clocks)}. "
        f"{danger} {_override(clocks[0], 'use one')}"
    ]


def _override(name: str, purpose: str) -> str:
    return f"To {purpose}, give --keep {name if name.isidentifier() else repr(name)} (keep=[{name!r}])."


def _without_copies(data: Dataset) -> Dataset:
    groups, notes = next(iter(data.nuisances), None), []
    copies, nuisances = find_copies(data.x, groups.codes if groups else None), data.nuisances
    if groups and len((merged := groups.merged(copies.sets)).levels) < len(groups.levels):
        pairs = listing((f"{a} and {b}" for a, b in merged.aliases.items() if a not in groups.aliases), 3)
        found = f"these values of {groups.name} hold copies of the same rows"
        if len(merged.levels) == 1:
            raise InputError(
                f"No group can be held out, because {found}: {pairs}. {_override(COPIES, 'search all the same')}"
            )
        notes.append(
            f"Warning: {found}, so each pair is one group, in one fold: {pairs}. {_override(COPIES, 'keep them apart')}"
        )
        nuisances = (merged, *nuisances[1:])
    data = replace(data, nuisances=nuisances)
    if copies.strays.any():
        whose = f" of another {groups.name}" if groups else ""
        notes.append(
            f"Warning: {copies.strays.sum()} rows are left out as duplicates of earlier rows{whose}, which would give "
            f"their answers away. {_override(COPIES, 'use them')}"
        )
        data = data.take(np.flatnonzero(~copies.strays))
    return replace(data, notes=(*data.notes, *notes))


def _giveaways(data: Dataset) -> list[str]:
    x, places = data.x, data.schema.places
    if data.schema.modality == "signal":  # Only a channel that stands still within a row can be a code for its label.
        sample = x[spaced(len(x), 16)]
        is_flat = (sample == sample[..., :1]).all(2).mean(0) > 0.8
        x, places = x[..., 0], {name: place for name, place in places.items() if is_flat[place.start]}
    if data.schema.modality == "image" or not places:
        return []
    found = find_giveaways(x, places, data.y, data.nuisances[0].codes if data.nuisances else np.arange(len(x)))
    advice = "Leave out (--ignore) any that is derived from the label, or that will not be known in use"
    alone = [names[0] for names in found if len(names) == 1]
    notes = [f"Warning: these tell the label almost exactly. {advice}: {listing(alone)}."] * bool(alone)
    together = (names for names in found if len(names) > 1)
    return notes + [
        f"Warning: together, these tell the label almost exactly. {advice}: {listing(n)}." for n in together
    ]


def _imbalance(data: Dataset) -> list[str]:
    counts = np.bincount(data.y[data.y != UNKNOWN], minlength=len(data.classes))
    share, commonest, rarest = counts.max() / counts.sum(), counts.argmax(), counts.argmin()
    if share < _LOPSIDED and counts.max() < _RARE * counts.min():
        return []
    return [
        f"{'Warning: the' if share >= _LOPSIDED else 'The'} classes are imbalanced. Always guessing the majority, "
        f"{data.classes[commonest]!r}, has an accuracy of {share:.1%}, and {data.classes[rarest]!r} has only "
        f"{counts.min()} rows. Under --metric balanced_accuracy, each class counts alike."
    ]
