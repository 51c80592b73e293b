"""Columns that tell the time. Where the classes come in the protocol's order, the time alone predicts them."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autobayes.data.lazy import Array, LazyArray
from autobayes.data.measurements import spaced
from autobayes.parsing.labels import Codes

_FEWEST_STEPS, _FEWEST_STEPS_A_GROUP, _MANY_STEPS_A_GROUP = 12, 3, 8
_JITTER, _RARE_RESETS, _REGULAR_RESETS = 0.01, 0.02, 0.25
"""Steps back, as shares of the steps forward: small ones, large ones, and large ones of a clock that ticks evenly."""
_SCREENED_CELLS, _JUDGED_CELLS, _MOST_ROWS = 2**18, 2**20, 50_000
_BLOCKS, _FEW_GROUPS, _STEADY = 16, 6, 0.95


def find_clocks(table: pd.DataFrame, positions: Sequence[int], groups: Codes, y: Codes) -> list[int]:
    """Those of the columns that only count up, or only down, within each group, or did before rows were shuffled.

    Most columns are cleared on a sample of stretches. The rest are judged on as many groups as are affordable.
    """
    if not len(positions):
        return []
    order = _by_group(groups)
    length = max(8, min(256, _SCREENED_CELLS // len(positions) // _BLOCKS))
    blocks = max(2, min(_BLOCKS, _JUDGED_CELLS // len(positions) // length))
    rows = order[np.unique(np.add.outer(spaced(len(order), blocks), np.arange(length)).clip(max=len(order) - 1))]
    steps = np.diff(_values(table, rows, positions), axis=0)[np.diff(groups[rows]) == 0]
    ups, downs = (steps > 0).sum(0), (steps < 0).sum(0)
    is_one_way = np.minimum(ups, downs) <= 1.2 * _REGULAR_RESETS * np.maximum(ups, downs)
    suspects, unordered = (np.asarray(positions)[chosen].tolist() for chosen in (is_one_way, ~is_one_way))

    # Where each group's rows lie together, even values in no order are a randomised design, and not a shuffled clock.
    changes = np.count_nonzero(np.diff(groups))
    may_be_shuffled = not changes or changes > max(len(groups) / 4, 2 * int(groups.max()))
    found = set(_evenly_spaced(table, unordered, groups, order) if unordered and may_be_shuffled else ())
    if suspects:
        rows = order[: min(_MOST_ROWS, max(64, _JUDGED_CELLS // len(suspects)))]
        values = _values(table, rows, suspects)
        moving = np.flatnonzero((np.abs(np.diff(values, axis=0)) > 0).sum(0) >= _FEWEST_STEPS // 2)
        found |= {suspects[i] for i in moving if _counts(values[:, i], groups[rows], y[rows])}
    return sorted(found)


def find_clock_channels(x: Array, groups: Codes, y: Codes) -> list[int]:
    """Those of a signal's channels that run one way within each row, and whose first samples are a clock."""
    sample = x[spaced(len(x), max(4, _SCREENED_CELLS // x[0].size))].astype(np.float64)
    steps = np.diff(sample, axis=2)
    ups, downs = (steps > 0).sum((0, 2)), (steps < 0).sum((0, 2))
    one_way = np.flatnonzero(np.minimum(ups, downs) <= _RARE_RESETS * np.maximum(ups, downs))
    if not len(one_way):
        return []
    rows = spaced(len(x), 2**26 // x[0].size) if isinstance(x, LazyArray) else np.arange(len(x))
    firsts = x[rows, one_way, 0] if isinstance(x, LazyArray) else x[:, one_way, 0]
    return [int(one_way[i]) for i in find_clocks(pd.DataFrame(firsts), range(len(one_way)), groups[rows], y[rows])]


def find_drifts(table: pd.DataFrame, positions: Sequence[int], groups: Codes, y: Codes) -> list[int]:
    """The columns that follow the order of the rows in every group, but for noise, if the classes come in blocks."""
    head = slice(4 * _MOST_ROWS)
    order, wholes, withins = _by_group(groups[head]), [], []
    most = max(2 * _FEWEST_STEPS, min(128, _SCREENED_CELLS // max(1, len(positions)) // _FEW_GROUPS))
    for rows in np.split(order, np.flatnonzero(np.diff(groups[order]))[:_FEW_GROUPS] + 1)[:_FEW_GROUPS]:
        if len(rows) >= 2 * _FEWEST_STEPS and len(positions) and np.count_nonzero(np.diff(y[rows])) < len(rows) / 5:
            rows = rows[spaced(len(rows), most)]
            values, places = pd.DataFrame(_values(table, rows, positions)), pd.Series(np.arange(len(rows)))
            wholes.append(_correlation(values, places))
            # A measurement that merely differs by class does not drift within one.
            withins.append(_correlation(*(v - v.groupby(y[rows]).transform("mean") for v in (values, places))))
    if not wholes:
        return []
    is_drift = (np.abs(np.median(wholes, 0)) > _STEADY) & (np.abs(np.median(withins, 0)) > _STEADY / 2)
    return [positions[i] for i in np.flatnonzero(is_drift).tolist()]


def _correlation(values: Any, places: Any) -> NDArray[np.float64]:
    a, b = np.nan_to_num((values - values.mean()).to_numpy()), (places - places.mean()).to_numpy()
    return np.asarray(b @ a / np.maximum(np.linalg.norm(a, axis=0) * np.linalg.norm(b), 1e-300))


def _by_group(groups: Codes) -> Codes:
    return np.argsort(groups.astype(np.int16) if groups.max() < 2**15 else groups, kind="stable")  # A radix sort.


def _counts(values: NDArray[np.float64], groups: Codes, y: Codes) -> bool:
    """A measurement that differs by class also rises in a file that is sorted by class, but only where that changes."""
    known = np.isfinite(values)
    values, groups, y = values[known], groups[known], y[known]
    within = np.diff(groups) == 0
    steps, same_class = np.diff(values)[within], (np.diff(y) == 0)[within]
    steps = steps if (steps > 0).sum() >= (steps < 0).sum() else -steps
    forward, n_groups = steps[steps > 0], 1 + (~within).sum()
    if len(forward) < max(_FEWEST_STEPS, _FEWEST_STEPS_A_GROUP * n_groups):
        return False
    if (steps[same_class] > 0).sum() < len(forward) / 4 and len(forward) < _MANY_STEPS_A_GROUP * n_groups:
        return False
    tick = np.median(forward)
    resets, is_regular = (steps <= -2.9 * tick).sum(), (np.abs(forward / tick - 1) < 0.3).mean() > 0.7
    jitter = (steps < 0).sum() - resets
    return bool(
        jitter <= _JITTER * len(forward) and resets <= (_REGULAR_RESETS if is_regular else _RARE_RESETS) * len(forward)
    )


def _evenly_spaced(table: pd.DataFrame, positions: Sequence[int], groups: Codes, order: Codes) -> list[int]:
    """The columns whose values in a group, once sorted, are all different and a tick apart."""
    ends = np.r_[np.flatnonzero(np.diff(groups[order])) + 1, len(order)]
    room, steps = min(_MOST_ROWS, _JUDGED_CELLS // len(positions)), list[NDArray[np.float64]]()
    for rows in np.split(order, ends[:200])[:-1]:
        if _MANY_STEPS_A_GROUP < len(rows) <= room and (len(steps) < 3 or sum(map(len, steps)) < 200):
            room -= len(rows)
            steps.append(np.diff(np.sort(_values(table, rows, positions), 0), axis=0))
    if sum(map(len, steps)) < 2 * _FEWEST_STEPS:
        return []
    pooled = np.nan_to_num(np.concatenate(steps), nan=np.inf)
    ticks = np.partition(pooled, len(pooled) // 2, axis=0)[len(pooled) // 2]
    with np.errstate(invalid="ignore"):
        even = ((np.abs(pooled - ticks) < 0.15 * ticks).mean(0) > 0.8) & ((pooled == 0).mean(0) <= _RARE_RESETS)
    return [positions[i] for i in np.flatnonzero(even).tolist()]


def _values(table: pd.DataFrame, rows: Codes, positions: Sequence[int]) -> NDArray[np.float64]:
    some = table.iloc[rows].iloc[:, list(positions)]
    for i in np.flatnonzero([kind.kind not in "biuf" for kind in some.dtypes]).tolist():
        some.isetitem(i, _ranks(some.iloc[:, i]))
    values = np.array(some.to_numpy(np.float64, na_value=np.nan))
    values[np.isinf(values)] = np.nan
    return values


def _ranks(cells: "pd.Series[Any]") -> NDArray[np.float64]:
    """Text in the order of its numbers, such as 09:15:02 or trial_7. Text with no number is missing."""
    codes, texts = pd.factorize(cells)
    keys = [tuple(map(float, re.findall(r"\d+(?:\.\d+)?", str(text)))) for text in texts]
    rank = {key: i for i, key in enumerate(sorted(set(keys))) if key}
    return np.array([*(rank.get(key, np.nan) for key in keys), np.nan])[codes]
