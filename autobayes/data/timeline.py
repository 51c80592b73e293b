"""The order of rows in time, where the user names a column for it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autobayes.data.measurements import rows_of
from autobayes.data.samples import Samples
from autobayes.data.schema import Clock
from autobayes.data.timing import Times, gaps, times_of
from autobayes.errors import InputError
from autobayes.parsing.cells import categorise, find_column
from autobayes.parsing.labels import Codes, as_column


@dataclass(frozen=True)
class Timeline:
    position: Codes
    """Each row's rank, by group and then by time."""
    stretch: Codes
    """Rows that follow one another with no gap share a number."""

    def take(self, rows: Codes) -> "Timeline":
        return Timeline(self.position[rows], self.stretch[rows])

    def ordered(self, rows: Codes) -> Codes:
        return rows[np.argsort(self.position[rows])]

    def links(self, ordered: Codes) -> NDArray[np.bool_]:
        """Whether each of these rows follows on from the one before it."""
        return np.asarray(np.diff(self.stretch[ordered], prepend=-1) == 0)


def has_time(samples: Samples, name: str) -> bool:
    return bool(find_column(name, samples.names) or (samples.cut and find_column(name, samples.cut.table.columns)))


def _source(samples: Samples, name: str) -> Samples:
    """Windows go by the times of their table's samples, unless each has its own."""
    return Samples(samples.cut.table) if samples.cut and not find_column(name, samples.names) else samples


def _times(samples: Samples, clock: Clock) -> Times:
    cells = samples.labels(clock.name).cells
    times = times_of(cells, clock.format)
    if len(unread := np.flatnonzero(~np.isfinite(times) & cells.notna())):
        row = unread[np.isfinite(clock.format.read(cells.iloc[unread])[0]).argmin()]
        raise InputError(
            f"The time {clock.name!r} holds {cells.iloc[row]!r} in row {row + 1}. "
            "Give numbers, durations, or dates such as 2024-03-31 18:05:00."
        )
    return times


def _in_order(times: Times, groups: Codes) -> Codes:
    """A group whose times mostly repeat has a coarse clock or several recordings, so it keeps the order that it has."""
    frame = pd.DataFrame({"group": groups, "time": times})
    repeats = frame.duplicated(keep=False).groupby(groups).transform("mean").to_numpy() > 0.5
    return np.lexsort((np.where(repeats, 0, times), groups))


def sorted_samples(samples: Samples, clock: Clock, by: Sequence[str]) -> Samples:
    """A long table in order of time within each group of the columns `by` that it has, ready to be cut."""
    groups = np.zeros(len(samples.x), np.int64)
    for name in filter(None, (find_column(name, samples.names) for name in by)):
        codes, names = categorise(as_column(samples.column(name)[1], name, len(groups)), fold_case=True)
        groups = pd.factorize(groups * (len(names) + 1) + codes)[0]
    order = _in_order(_times(samples, clock), groups)
    columns = {name: rows_of(v, order) if np.shape(v)[:1] == order.shape else v for name, v in samples.columns.items()}
    return replace(samples, x=rows_of(samples.x, order), columns=columns, index={"row": order + 1})


def clock_of(samples: Samples, name: str) -> Clock:
    column = _source(samples, name).labels(name)
    return Clock(name=column.name, format=column.format)


def with_tick(clock: Clock, samples: Samples, groups: Codes) -> Clock:
    """With the usual step of these training rows. Where the steps are uneven, it is one of the longer."""
    source = _source(samples, clock.name)
    times, groups = _times(source, clock), groups if source is samples else np.zeros(len(source.x), np.int64)
    order = _in_order(times, groups) if source is samples else np.arange(len(times))
    steps = np.diff(times[order])[np.diff(groups[order]) == 0]
    if not (steps > 0).any():
        raise InputError(f"The time {clock.name!r} never advances within a group, so it gives the rows no order.")
    return clock.model_copy(update={"tick": float(np.quantile(steps[steps > 0], 0.8, method="lower"))})


def timeline_of(samples: Samples, clock: Clock, groups: Codes) -> Timeline:
    """A row without a time is linked to no other."""
    source = _source(samples, clock.name)
    times = _times(source, clock)
    if source is samples:
        order = _in_order(times, groups)
        breaks = gaps(clock, times[order]) | np.isnan(np.diff(times[order]))
    else:
        # Windows start afresh where the label changes, so the steps between them would give those changes away.
        assert samples.cut
        order = np.argsort(groups, kind="stable")
        breaks = np.diff(np.r_[0, gaps(clock, times).cumsum()][samples.cut.starts[order]]) != 0
    position = np.argsort(order)
    return Timeline(position, np.r_[0, (breaks | (np.diff(groups[order]) != 0)).cumsum()][position])
