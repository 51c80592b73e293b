"""Cut a long table, with a row for each sample, into windows."""

import re
import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autobayes.data.cells import categorise, fold_name, to_numbers
from autobayes.data.columns import table_schema
from autobayes.data.samples import MOST_BYTES, Samples, find_column
from autobayes.data.schema import Column, Schema, Windowing
from autobayes.data.targets import as_column
from autobayes.errors import InputError, listing

_RECORDING = re.compile(r"(recording|record|session|trial|run|file|segment|repetition|rep|block|take)(_?(id|no|name))?")
_TIME = re.compile(r"(t|time|timestamp|date_?time|seconds|sample)(_?[(\[]?(s|sec|ms|us|ns|utc|index)[)\]]?)?")
_GAP = 2.5
"""A step in time of this many usual ones starts a new recording."""


def window_starts(codes: NDArray[Any], length: int, stride: int) -> NDArray[np.int64]:
    """The first sample of each window that lies inside one run of equal codes."""
    edges = np.r_[0, np.flatnonzero(np.diff(codes)) + 1, len(codes)]
    counts = np.maximum(0, (np.diff(edges) - length) // stride + 1)
    within = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    return np.asarray(np.repeat(edges[:-1], counts) + stride * within)


def windows_at(signal: NDArray[Any], starts: NDArray[Any], length: int) -> NDArray[np.float32]:
    """(windows, channels, length) from a (time, channels) signal."""
    if 4 * len(starts) * length * signal.shape[1] > MOST_BYTES:
        raise InputError(f"The windows would take more than {MOST_BYTES // 2**30} GB. Use a larger --stride.")
    return np.asarray(np.lib.stride_tricks.sliding_window_view(signal, length, 0)[starts], np.float32)


def windows(table: pd.DataFrame, length: int, stride: int | None = None, *, by: Sequence[str] = ()) -> Samples:
    """Windows of a long table, for `fit` and `predict`. `by` names the label and nuisance columns that it has."""
    samples = long_table(Samples(table), ())
    targets = [samples.column(name)[0] for name in by]
    plan, channels, notes = plan_windows(samples, length, stride, targets, ())
    return replace(cut_windows(samples, plan, channels, targets), notes=tuple(notes))


def long_table(samples: Samples, targets: Collection[str]) -> Samples:
    """One data frame, with those of the columns beside the measurements that bear on where windows lie."""
    beside = {
        name: as_column(values, name, len(samples.x)).array
        for name, values in samples.columns.items()
        if name in targets or _RECORDING.fullmatch(fold_name(name)) or _TIME.fullmatch(fold_name(name))
    }
    return Samples(pd.DataFrame(samples.x).rename(columns=str).assign(**beside), rate=samples.rate)


def _is_clock(name: str, cells: "pd.Series[Any]") -> bool:
    """Dates, or a column with a clock's name that seldom runs backwards: "T" may well be a temperature."""
    if not _TIME.fullmatch(fold_name(name)):
        return cells.dtype.kind in "Mm"
    steps = np.diff(to_numbers(cells)[0])
    return bool((steps < 0).sum() <= 0.2 * (steps > 0).sum())


def plan_windows(
    samples: Samples, length: int, stride: int | None, targets: Collection[str], ignored: Collection[str]
) -> tuple[Windowing, tuple[str, ...], list[str]]:
    """How to cut a long table, its channels, and notes. A column that marks recordings counts even if it is ignored."""
    stride = length if stride is None else stride
    if length < 2 or stride < 1:
        raise InputError("The window must be at least 2 rows, and the stride at least 1.")
    frame = pd.DataFrame(samples.x)
    others = {str(name): cells for name, cells in frame.items() if str(name) not in targets}
    clocks = [name for name, cells in others.items() if _is_clock(name, cells)]

    def marks_recordings(name: str, cells: "pd.Series[Any]") -> bool:
        if _RECORDING.fullmatch(fold_name(name)):
            return True
        codes = pd.factorize(cells)[0]
        lasting = codes.min() >= 0 and np.count_nonzero(np.diff(codes)) * length < len(codes)
        return bool(lasting and (name in ignored or to_numbers(cells)[1].any()))

    breaks = [name for name, cells in others.items() if name not in clocks and marks_recordings(name, cells)]
    rest = pd.DataFrame({name: c for name, c in others.items() if name not in (*clocks, *breaks, *ignored)})
    schema, notes = table_schema(rest, {name: frame[name] for name in targets})
    channels = tuple(column.name for column in schema.columns if column.categories is None)
    if not channels:
        raise InputError("The table has no column of numbers to cut into windows.")
    notes = [note for note in notes if note.startswith("Left out")]
    jumps = "".join(f", or a jump in {clock}" for clock in clocks[:1])
    notes.append(f"Channels: {listing(channels)}. No window spans a change in {listing([*targets, *breaks])}{jumps}.")
    return (
        Windowing(length=length, stride=stride, breaks=tuple(breaks), clock=next(iter(clocks), None)),
        channels,
        notes,
    )


def cut_windows(samples: Samples, plan: Windowing, channels: Sequence[str], targets: Sequence[str]) -> Samples:
    """Windows inside which `targets` and the plan's own breaks stay the same, with each one's values of them."""
    breaks = [name for name in plan.breaks if find_column(name, samples.names)]
    columns = {name: pd.Series(values) for name, values in map(samples.column, (*targets, *breaks))}
    changes = np.zeros(len(samples.x) - 1, bool)
    for values in columns.values():
        changes |= np.diff(categorise(values, fold_case=False)[0]) != 0
    if plan.clock and find_column(plan.clock, samples.names):
        changes |= _jumps(samples.column(plan.clock)[1], changes, plan.length)
    recording = np.r_[0, changes.cumsum()]
    starts = window_starts(recording, plan.length, plan.stride)
    if not len(starts):
        raise InputError(
            f"No window of {plan.length} rows fits: the longest unbroken stretch has {np.bincount(recording).max()}. "
            "Shorten --window, or sort the rows by group and then by time."
        )
    table = Schema(
        modality="table",
        given_shape=(len(channels),),
        columns=tuple(Column(name=name, position=i) for i, name in enumerate(channels)),
        named=True,
    )
    return Samples(
        windows_at(table.encode(samples.x), starts, plan.length),
        {name: values.iloc[starts] for name, values in columns.items()},
        rate=samples.rate,
        channels=tuple(channels),
        index={"first_row": starts + 1, "last_row": starts + plan.length},
    )


def _jumps(clock: "pd.Series[Any]", changes: NDArray[np.bool_], length: int) -> NDArray[np.bool_]:
    """Where time runs backwards or skips. Recordings whose usual steps differ are refused."""
    times, is_text = to_numbers(clock)
    if is_text.any():
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of the format that it guesses.
            stamps = pd.to_datetime(
                clock.astype(str).str.replace(r"^\d+ days ", "", regex=True), errors="coerce", utc=True
            )
        times = np.array((stamps - stamps.min()).dt.total_seconds(), np.float64)
    steps = np.diff(times)
    forward = (steps > 0) & ~changes
    if not forward.any():
        return steps < 0
    by_recording = pd.Series(steps[forward]).groupby(changes.cumsum()[forward])
    usual = by_recording.median()[by_recording.size() >= length - 1]
    if usual.max() > 1.2 * usual.min():
        raise InputError(
            f"The sampling rates differ: {clock.name!r} advances by {usual.min():g} in one recording "
            f"and by {usual.max():g} in another. Resample to one rate."
        )
    return np.asarray((steps < 0) | (steps > _GAP * np.median(steps[forward])))
