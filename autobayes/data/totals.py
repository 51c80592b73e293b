"""Rows that a person added to a table, and that are no measurements: totals, means and closing remarks."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autobayes.data.cells import MISSING
from autobayes.data.numbers import Mark, holds_single_values, to_numbers
from autobayes.data.samples import Samples
from autobayes.errors import listing

_TOTAL = re.compile(r"(?i)(.*\s)?((sub)?totals?|sums?|summe|gesamt|totale?)\b.{0,12}")
_STATISTIC = re.compile(r"(?i)(mean|average|avg|median|sd|std|stdev|min|max|count|mittelwert|moyenne)[.:]?")
_TAIL, _CHECKED_COLUMNS = 8, 16


def without_added_rows(samples: Samples, label: "pd.Series[Any]") -> Samples:
    """For training, where the `label` tells them from data: theirs is missing, or no other row's."""
    frame = pd.DataFrame(samples.x, copy=False)
    added, end = np.zeros(len(frame), bool), len(frame)
    while end > max(1, len(frame) - _TAIL) and _is_missing_or_alone(label, end - 1):
        end -= 1
    for row in range(end, len(frame)):
        cells = _filled(frame, row)
        is_remark = len(cells) <= 1 < frame.shape[1] - 1 and all(isinstance(cell, str) for cell in cells)
        named = _is_named(cells, _TOTAL) or _is_named([*cells, label.iloc[row]], _STATISTIC)
        adds_up = _adds_up(frame, row, _mark(samples), is_named=named)
        is_unlabelled = pd.isna(label.iloc[row])
        added[row] = is_remark or adds_up or (named and is_unlabelled) or _is_named([label.iloc[row]], _TOTAL)
    if len(unlabelled := np.flatnonzero(label.isna().to_numpy())):  # Subtotals and rows of dashes may stand anywhere.
        rows = frame.iloc[unlabelled]
        is_empty = np.array(rows.select_dtypes(["number", "bool"]).isna().all(axis=1), bool)
        for _, column in rows.select_dtypes(exclude=["number", "bool"]).items():
            if not holds_single_values(column):
                continue
            added[unlabelled] |= column.isin([cell for cell in column.unique() if _is_named([cell], _TOTAL)])
            numbers, is_text = to_numbers(column[is_empty])
            is_empty[is_empty] = np.isnan(numbers) & ~is_text
        added[unlabelled] |= is_empty
    return _left_out(samples, added)


def without_totals(samples: Samples, known: Collection[str]) -> Samples:
    """For prediction, where a row is left out only if it ends the table, says that it is a total, and is one.

    A word that is `known` as a class or a category, or that another row has too, says no such thing.
    """
    frame = pd.DataFrame(samples.x, copy=False)
    added, notes = np.zeros(len(frame), bool), []
    for row in range(max(1, len(frame) - _TAIL), len(frame)):
        cells = [
            cell
            for i, cell in enumerate(frame.iloc[row])
            if _is_named([cell], _TOTAL) or _is_named([cell], _STATISTIC)
            if cell.casefold() not in known and _is_missing_or_alone(frame.iloc[:, i], row)
        ]
        named = bool(cells)
        if added[row - 1] and (named or not _filled(frame, row)):
            added[row] = True
        elif (named or row == len(frame) - 1) and _adds_up(frame, row, _mark(samples), is_named=named):
            added[row] = named
            notes += [f"Row {row + 1} holds the sums of the rows above it. Ignore its prediction."] * (not named)
        elif row == len(frame) - 1 and _is_named(cells, _TOTAL):
            notes.append(f"Row {row + 1} calls itself a total. If it is one, ignore its prediction.")
    return _left_out(samples, added & added[-1]).noting(*notes)


def _left_out(samples: Samples, rows: NDArray[np.bool_]) -> Samples:
    if not rows.any():
        return samples
    return samples.without(rows).noting(
        f"Left out as totals, remarks or empty: row {listing(np.flatnonzero(rows) + 1)}."
    )


def _mark(samples: Samples) -> Mark:
    return (samples.spelling and samples.spelling.decimal) or "."


def _filled(frame: pd.DataFrame, row: int) -> list[Any]:
    return [cell for cell in frame.iloc[row].dropna() if not (isinstance(cell, str) and cell.strip() in MISSING)]


def _is_named(cells: list[Any], words: re.Pattern[str]) -> bool:
    return any(isinstance(cell, str) and len(cell) < 60 and words.fullmatch(cell.strip()) for cell in cells)


def _is_missing_or_alone(column: "pd.Series[Any]", row: int) -> bool:
    return bool(pd.isna(column.iloc[row]) or (column == column.iloc[row]).sum() == 1)


def _adds_up(frame: pd.DataFrame, row: int, mark: Mark, *, is_named: bool) -> bool:
    """Whether most of the row's numbers are the sums of those above or, in a row that says so, their means."""
    cells = frame.iloc[row].astype(object)
    own = to_numbers(cells.where(cells.map(pd.api.types.is_hashable)), mark)[0]
    hits, stands_out = [], False
    for position in np.flatnonzero(np.isfinite(own))[:_CHECKED_COLUMNS].tolist():
        above = to_numbers(frame.iloc[:row, position], mark)[0]
        if len(above := above[np.isfinite(above)]):
            wanted = [above.sum(), *([above.mean()] if is_named else [])]
            hits.append(np.isclose(own[position], wanted, rtol=1e-3, atol=0.051 if is_named else 0).any())
            stands_out |= bool(hits[-1] and len(above) > 2 and not above.min() <= own[position] <= above.max())
    return bool(hits and np.mean(hits) >= 0.6 and (is_named or stands_out))
