"""Cut a long table, with a row for each sample, into windows, by a plan that was made at training."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike, NDArray

from autobayes.data.lazy import Windows
from autobayes.data.samples import Cut, Samples
from autobayes.data.schema import Clock, Windowing
from autobayes.data.timing import Changes, Times, check_rate, gaps, times_of
from autobayes.errors import InputError
from autobayes.parsing.cells import categorise, find_column
from autobayes.parsing.labels import as_column


def window_starts(codes: NDArray[Any], length: int, stride: int) -> NDArray[np.int64]:
    """The first sample of each window that lies inside one run of equal codes."""
    edges = np.r_[0, np.flatnonzero(np.diff(codes)) + 1, len(codes)]
    counts = np.maximum(0, (np.diff(edges) - length) // stride + 1)
    within = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    return np.asarray(np.repeat(edges[:-1], counts) + stride * within)


def windows_at(signal: NDArray[Any], starts: NDArray[Any], length: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """(windows, channels, length) from a (time, channels) signal."""
    return np.asarray(Windows(signal, np.asarray(starts), length).read(), dtype)


def long_table(samples: Samples, beside: Collection[str]) -> pd.DataFrame:
    """One data frame, with those of the columns that stand beside the measurements which are named."""
    frame = samples.frame.rename(columns=str)
    columns = {name: as_column(v, name, len(frame)).array for name, v in samples.columns.items() if name in beside}
    return frame.assign(**columns).reset_index(drop=True)


def changes_in(table: pd.DataFrame, names: Iterable[str]) -> Changes:
    changes = np.zeros(len(table) - 1, bool)
    for name in names:
        changes |= np.diff(categorise(table[name], fold_case=False)[0]) != 0
    return changes


def cut_windows(samples: Samples, plan: Windowing, targets: Sequence[str]) -> Samples:
    """Windows inside which `targets` and the plan's own breaks stay the same, with each one's values of them."""
    markers = (find_column(name, samples.names) for name in (*plan.breaks, *(clock.name for clock in plan.clocks)))
    table = long_table(samples, {*targets, *filter(None, markers)})
    if table.shape[1] > len(plan.columns):  # A real sample would have had its time or its group.
        table = table.dropna(how="all")
    if table.empty:
        raise InputError("Every row of the table is empty.")
    names = [*targets, *filter(None, (find_column(name, table.columns) for name in plan.breaks))]
    changes = changes_in(table, _steady(names, plan))
    for jumps in [gaps(clock, times) for clock, times in _checked_clocks(table, plan, changes)]:
        changes |= jumps
    recording = np.r_[0, changes.cumsum()]
    starts = window_starts(recording, plan.length, plan.stride)
    if not len(starts):
        raise InputError(
            f"No window of {plan.length} rows fits: the longest unbroken stretch has {np.bincount(recording).max()}. "
            "Shorten --window, or sort the rows by group and then by time."
        )
    numbers = samples.index.get("row", np.arange(1, len(samples.x) + 1))[table.index]
    cut = replace(
        samples,
        columns={name: table[name].iloc[starts + plan.length - 1] for name in names},
        index={"first_row": numbers[starts], "last_row": numbers[starts + plan.length - 1]},
    )
    return _filled(cut, Cut(table, starts, plan))


def recut(samples: Samples, plan: Windowing) -> Samples:
    """Windows that a user has cut, at the same rows, but with the channels and at the rate that `plan` asks for."""
    assert samples.cut
    table, own = samples.cut.table, samples.cut.windowing
    _checked_clocks(table, plan, changes_in(table, _steady(set(samples.columns) & set(table), own)))
    return _filled(samples, replace(samples.cut, windowing=plan.model_copy(update={"length": own.length})))


def _steady(names: Iterable[str], plan: Windowing) -> list[str]:
    return [name for name in names if not find_column(name, plan.flowing)]


def _checked_clocks(table: pd.DataFrame, plan: Windowing, changes: Changes) -> list[tuple[Clock, Times]]:
    """Those of the plan's clocks that the table has, with their times."""
    present = {clock: name for clock in plan.clocks if (name := find_column(clock.name, table.columns))}
    found = [(clock, times_of(table[name], clock.format)) for clock, name in present.items()]
    for clock, times in found:
        check_rate(clock, times, changes)
    return found


def _filled(samples: Samples, cut: Cut) -> Samples:
    plan = cut.windowing
    signal = plan.table.values(cut.table, np.float64 if plan.precise else np.float32)
    x = Windows(signal, cut.starts, plan.length).stored()
    return replace(samples, x=x, channels=tuple(column.name for column in plan.columns), cut=cut)
