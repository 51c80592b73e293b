"""The audit: each check, the safe action that it takes, and what it tells the user."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autobayes.data.audit.clocks import find_clock_channels, find_clocks, find_drifts
from autobayes.data.audit.copies import find_copies
from autobayes.data.audit.giveaways import find_giveaways
from autobayes.data.dataset import Dataset
from autobayes.data.lazy import Array, LazyArray, pieces_of
from autobayes.data.measurements import spaced
from autobayes.data.nuisances import Nuisance
from autobayes.data.schema import Schema
from autobayes.errors import InputError, listing
from autobayes.parsing.cells import id_sets
from autobayes.parsing.labels import Codes
from autobayes.progress import counting

COPIES = "copies"
"""What to keep in order that repeated rows are left as they are."""

_SKETCH_CELLS = 2**24
_DANGER = "Where the labels come in a fixed order, a clock predicts them and says nothing of the measurements."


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
        merged, notes = nuisance.merged(id_sets(nuisance.levels)), []
        if merged.aliases:
            pairs = listing((f"{alias} and {level}" for alias, level in merged.aliases.items()), 3)
            notes.append(
                f"Warning: these ids of {nuisance.name} differ only in spelling, so each pair is one group, "
                f"in one fold: {pairs}. {_override(nuisance.name, 'keep them apart')}"
            )
        return merged, notes + _bare_ids(merged)

    def clocks(self, schema: Schema, x: Any, groups: Codes, y: Codes) -> tuple[Schema, list[str]]:
        """The schema without the columns or channels of `x` that tell the time, and notes."""
        if schema.modality == "image":
            return schema, []
        if schema.modality == "signal":
            names, drifting = dict(enumerate(schema.places)), []
            found = find_clock_channels(x, groups, y)
        else:
            names, table = {c.position: c.name for c in schema.columns}, pd.DataFrame(x, copy=False)
            found = find_clocks(table, list(names), groups, y)
            drifting = find_drifts(table, [i for i in names if i not in found], groups, y)
        clocks, drifts = ([names[i] for i in some if names[i] not in self.keep] for some in (found, drifting))
        notes = []
        if len(clocks) == len(names):
            return schema, [f"Warning: nothing is left to learn from but clocks: {listing(clocks)}. {_DANGER}"]
        if clocks:
            schema = schema.without(clocks)
            notes.append(
                "Warning: left out as a clock, which only counts up or down within each group, or did before the rows "
                f"were shuffled: {listing(clocks)}. {_DANGER} {_override(clocks[0], 'use one')}"
            )
        if drifts:
            notes.append(
                f"Warning: these drift so steadily within each group that they may act as clocks: {listing(drifts)}. "
                f"{_DANGER} They are used, unless you leave them out (--ignore)."
            )
        return schema, notes

    def rows(self, data: Dataset) -> Dataset:
        """With copies merged or left out, and with notes on those and on giveaways."""
        data = data if COPIES in self.keep else _without_copies(data)
        return replace(data, notes=(*data.notes, *_giveaways(data)))


def _bare_ids(groups: Nuisance) -> list[str]:
    """7 beside S7 may be one person, or two from different studies."""
    bare = {level.lstrip("0"): level for level in groups.levels if level.isdigit()}
    prefixed = (re.fullmatch(r"\D+0*(\d+)", level) for level in groups.levels)
    if not (pairs := [f"{bare[match[1]]} and {match[0]}" for match in prefixed if match and match[1] in bare]):
        return []
    return [
        f"Warning: these ids of {groups.name} are kept apart: {listing(pairs, 3)}. "
        "If such a pair is one group, give it one id, or the estimate will be too high."
    ]


def _override(name: str, purpose: str) -> str:
    return f"To {purpose}, give --keep {name if name.isidentifier() else repr(name)} (keep=[{name!r}])."


def _sketch(x: Array) -> NDArray[Any]:
    """Of a lazy array, enough of each row to know it by."""
    if not isinstance(x, LazyArray):
        return x
    cells = spaced(x.size // len(x), int(np.clip(_SKETCH_CELLS // len(x), 16, 512)))
    return np.concatenate([p.reshape(len(p), -1)[:, cells] for p in counting(pieces_of(x), len(x), "Checking rows")])


def _without_copies(data: Dataset) -> Dataset:
    groups, notes = next(iter(data.nuisances), None), []
    copies, nuisances = find_copies(_sketch(data.x), groups.codes if groups else None, data.labelled), data.nuisances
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
        places = {name: place for name, place in places.items() if is_flat[place.start]}
    if data.schema.modality == "image" or not places:
        return []
    x = x[:, :, 0] if x.ndim == 3 else np.asarray(x)
    found = find_giveaways(x, places, data.strata, data.nuisances[0].codes if data.nuisances else np.arange(len(x)))
    advice = "Leave out (--ignore) any that is derived from the label, or that will not be known in use"
    alone = [names[0] for names in found if len(names) == 1]
    notes = [f"Warning: these tell the label almost exactly. {advice}: {listing(alone)}."] * bool(alone)
    together = (names for names in found if len(names) > 1)
    return notes + [
        f"Warning: together, these tell the label almost exactly. {advice}: {listing(n)}." for n in together
    ]
