"""The order of rows in time, where the user names a column for it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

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

_MOSTLY_RISING = 0.2
"""The share of a recording's steps that may fail to advance."""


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


def read_times(cells: "pd.Series[Any]", clock: Clock) -> Times:
    times = times_of(cells.rename(clock.name), clock.format, to_sort=True)
    if len(unread := np.flatnonzero(~np.isfinite(times) & cells.notna())):
        # One stray cell among the first makes them all unreadable, and it is the one without a digit.
        row = unread[cells.iloc[unread].astype(str).str.contains(r"\d").argmin()]
        raise InputError(
            f"The time {clock.name!r} holds {cells.iloc[row]!r} in row {row + 1}. "
            "Give numbers, durations, or dates such as 2024-03-31 18:05:00."
        )
    return times


def _times(samples: Samples, clock: Clock) -> Times:
    return read_times(samples.labels(clock.name).cells, clock)


def _recordings(times: Times, groups: Codes) -> Codes:
    """Numbers that rise with the group. A group has several if its clock only ever goes back to its start."""
    time = pd.Series(times).groupby(groups)
    steps = time.diff()
    at_start = times - time.transform("min") <= steps.where(steps > 0).groupby(groups).transform("median") / 4
    restarts = (
        (steps < 0)
        & (at_start | ~(steps < 0)).groupby(groups).transform("all")
        & ((steps <= 0).groupby(groups).transform("mean") < _MOSTLY_RISING)
    )
    return np.unique(groups * len(times) + restarts.groupby(groups).cumsum().to_numpy(), return_inverse=True)[1]


def _in_order(times: Times, recordings: Codes) -> Codes:
    """Rows of equal times are shuffled, since the file may be sorted by class."""
    return np.lexsort((np.random.default_rng(0).permutation(len(times)), times, recordings))


def sorted_samples(samples: Samples, clock: Clock, by: Sequence[str]) -> Samples:
    """A long table in order of time within each group of the columns `by` that it has, ready to be cut."""
    groups = np.zeros(len(samples.x), np.int64)
    for name in filter(None, (find_column(name, samples.names) for name in by)):
        codes, names = categorise(as_column(samples.column(name)[1], name, len(groups)), fold_case=True)
        groups = pd.factorize(groups * (len(names) + 1) + codes)[0]
    times = _times(samples, clock)
    # The samples within one tick of a coarse clock keep their order, and only a tick's first can restart it.
    first = (np.diff(times, prepend=np.nan) != 0) | (np.diff(groups, prepend=-1) != 0)
    order = np.lexsort((times, _recordings(times[first], groups[first])[first.cumsum() - 1]))
    columns = {name: rows_of(v, order) if np.shape(v)[:1] == order.shape else v for name, v in samples.columns.items()}
    numbers = samples.index.get("row", np.arange(1, len(order) + 1))
    return replace(samples, x=rows_of(samples.x, order), columns=columns, index={"row": numbers[order]})


def clock_of(samples: Samples, name: str) -> Clock:
    column = _source(samples, name).labels(name)
    return Clock(name=column.name, format=column.format)


def with_tick(clock: Clock, samples: Samples, groups: Codes) -> Clock:
    """With the usual step of these training rows. Where the steps are uneven, it is one of the longer."""
    source = _source(samples, clock.name)
    times, groups = _times(source, clock), groups if source is samples else np.zeros(len(source.x), np.int64)
    order = _in_order(times, _recordings(times, groups)) if source is samples else np.arange(len(times))
    steps = np.diff(times[order])[np.diff(groups[order]) == 0]
    if not (steps > 0).any():
        raise InputError(f"The time {clock.name!r} never advances within a group, so it gives the rows no order.")
    return clock.model_copy(update={"tick": float(np.quantile(steps[steps > 0], 0.8, method="lower"))})


def timeline_of(samples: Samples, clock: Clock, groups: Codes) -> Timeline:
    """A row without a time is linked to no other."""
    source = _source(samples, clock.name)
    times = _times(source, clock)
    if source is samples:
        order = _in_order(times, _recordings(times, groups))
        breaks = gaps(clock, times[order]) | np.isnan(np.diff(times[order]))
    else:
        # Windows start afresh where the label changes, so the steps between them would give those changes away.
        assert samples.cut
        order = np.argsort(groups, kind="stable")
        breaks = np.diff(np.r_[0, gaps(clock, times).cumsum()][samples.cut.starts[order]]) != 0
    position = np.argsort(order)
    return Timeline(position, np.r_[0, (breaks | (np.diff(groups[order]) != 0)).cumsum()][position])
