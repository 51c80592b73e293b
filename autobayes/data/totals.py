"""Rows that a person added to a table, and that are no measurements: totals, means and closing remarks."""

import functools
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autobayes.data.samples import Samples
from autobayes.errors import listing
from autobayes.parsing.cells import MISSING, fold_name
from autobayes.parsing.labels import LabelColumn
from autobayes.parsing.numbers import DASHES, Mark, holds_single_values, to_numbers

_TOTAL = re.compile(r"(?i)(.{0,40}\s)?((sub)?totals?|sums?|summe|gesamt|totale?)\b.{0,12}")
_MEAN = re.compile(r"(?i)(mean|average|avg|mittelwert|moyenne)[.:]?")
_STATISTIC = re.compile(r"(?i)(median|sd|std|stdev|min|max|count)[.:]?")
_TAIL, _CHECKED_COLUMNS = 8, 16
_Numbers = Callable[[int], NDArray[np.float64]]
"""Gives a column by its position, and reads it only once."""


def without_added_rows(samples: Samples, labels: LabelColumn) -> Samples:
    """For training, where the labels tell them from data: theirs is missing, or no other row's."""
    frame, label = samples.frame, labels.cells
    if labels.has_fractions:  # Among numbers, a dash is no class.
        label = label.mask(label.isin(DASHES))
    added, end = _subtotals_and_blanks(frame, label.isna().to_numpy()), len(frame)
    while end > max(1, len(frame) - _TAIL) and _is_missing_or_alone(label, end - 1):
        end -= 1
    numbers = _numbers_of(frame, _mark(samples))
    for row in range(end, len(frame)):
        words = [*_own_words(frame, row), label.iloc[row]]
        is_named = _any_is(words, _TOTAL, _MEAN, _STATISTIC)
        added[row] |= (
            _remark_in(frame, row) is not None
            or _adds_up(frame, row, _mark(samples), numbers, is_named=is_named)
            or (is_named and pd.isna(label.iloc[row]))
            or _any_is([label.iloc[row]], _TOTAL)
        )
    return _left_out(samples, added)


def without_totals(samples: Samples, known: Collection[str], numeric: Iterable[str]) -> Samples:
    """For prediction, where only the end of a table is left out, and only on firm evidence.

    It starts with a row that says it is a total or a mean, and is one, or with a sentence alone in one of the model's
    `numeric` columns. A word that is `known` as a class or a category says no such thing.
    """
    frame, of_numbers = samples.frame, set(map(fold_name, numeric))
    added, last, notes = np.zeros(len(frame), bool), len(frame) - 1, []
    numbers = _numbers_of(frame, _mark(samples))
    for row in range(max(1, len(frame) - _TAIL), len(frame)):
        words = [word for word in _own_words(frame, row) if word.casefold() not in known]
        remark = _remark_in(frame, row)
        if added[row - 1]:
            added[row] = _any_is(words, _TOTAL, _MEAN, _STATISTIC) or remark is not None or not _filled(frame, row)
        elif remark is not None and fold_name(frame.columns[remark]) in of_numbers:
            added[row] = " " in str(frame.iloc[row, remark])
        elif _any_is(words, _TOTAL, _MEAN):
            added[row] = _adds_up(frame, row, _mark(samples), numbers, is_named=True)
            if not added[row] and _any_is(words, _TOTAL):
                notes.append(f"Row {row + 1} calls itself a total. If it is one, ignore its prediction.")
        elif row == last and _adds_up(frame, row, _mark(samples), numbers, is_named=False):
            notes.append(f"Row {row + 1} holds the sums of the rows above it. Ignore its prediction.")
    return _left_out(samples, np.logical_and.accumulate(added[::-1])[::-1]).noting(*notes)


def _subtotals_and_blanks(frame: pd.DataFrame, is_unlabelled: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The unlabelled rows, anywhere, that hold only dashes, or a word for a total that no labelled row has."""
    found, rows = np.zeros(len(frame), bool), frame[is_unlabelled]
    if rows.empty:
        return found
    is_subtotal = np.zeros(len(rows), bool)
    is_blank = np.array(rows.select_dtypes(["number", "bool"]).isna().all(axis=1), bool)
    for _, column in frame.select_dtypes(exclude=["number", "bool"]).items():
        if holds_single_values(cells := column[is_unlabelled]):
            words = {cell for cell in cells.unique() if _any_is([cell], _TOTAL)}
            is_subtotal |= cells.isin(words - set(column[~is_unlabelled].unique()) if words else ()).to_numpy()
            numbers, is_text = to_numbers(cells[is_blank])
            is_blank[is_blank] = np.isnan(numbers) & ~is_text
    found[is_unlabelled] = is_subtotal | is_blank
    return found


def _left_out(samples: Samples, rows: NDArray[np.bool_]) -> Samples:
    if not rows.any():
        return samples
    note = f"Left out as totals, remarks or empty: row {listing(np.flatnonzero(rows) + 1)}."
    return samples.without(rows).noting(note)


def _mark(samples: Samples) -> Mark:
    return (samples.spelling and samples.spelling.decimal) or "."


def _filled(frame: pd.DataFrame, row: int) -> dict[int, Any]:
    """The row's cells that are not missing, by their positions."""
    cells = frame.iloc[row].reset_index(drop=True).dropna()
    return {i: c for i, c in zip(cells.index, cells, strict=True) if not (isinstance(c, str) and c.strip() in MISSING)}


def _own_words(frame: pd.DataFrame, row: int) -> list[str]:
    """The row's words for a total or a statistic that no other row has in the same column."""
    words = {i: cell for i, cell in _filled(frame, row).items() if _any_is([cell], _TOTAL, _MEAN, _STATISTIC)}
    return [word for i, word in words.items() if _is_missing_or_alone(frame.iloc[:, i], row)]


def _remark_in(frame: pd.DataFrame, row: int) -> int | None:
    """The position of a text that is all there is in its row."""
    cells = _filled(frame, row)
    is_lone_text = len(cells) == 1 < frame.shape[1] - 1 and all(isinstance(cell, str) for cell in cells.values())
    return next(iter(cells)) if is_lone_text else None


def _any_is(cells: Iterable[Any], *patterns: re.Pattern[str]) -> bool:
    return any(pattern.fullmatch(cell.strip()) for cell in cells if isinstance(cell, str) for pattern in patterns)


def _is_missing_or_alone(column: "pd.Series[Any]", row: int) -> bool:
    return bool(pd.isna(column.iloc[row]) or (column == column.iloc[row]).sum() == 1)


def _numbers_of(frame: pd.DataFrame, mark: Mark) -> _Numbers:
    return functools.cache(lambda position: to_numbers(frame.iloc[:, position], mark)[0])


def _adds_up(frame: pd.DataFrame, row: int, mark: Mark, numbers: _Numbers, *, is_named: bool) -> bool:
    """Whether most of the row's numbers are the sums of those above or, in a row that says so, their means."""
    cells = frame.iloc[row].astype(object)
    own = to_numbers(cells.where(cells.map(pd.api.types.is_hashable)), mark)[0]
    hits, stands_out = [], False
    for position in np.flatnonzero(np.isfinite(own))[:_CHECKED_COLUMNS].tolist():
        above = numbers(position)[:row]
        if len(above := above[np.isfinite(above)]):
            wanted, rounding = [above.sum(), above.mean()] if is_named else above.sum(), min(0.51, 0.1 * above.std())
            hits.append(np.isclose(own[position], wanted, rtol=1e-6, atol=rounding).any())
            stands_out |= bool(hits[-1] and len(above) > 2 and not above.min() <= own[position] <= above.max())
    return bool(hits and np.mean(hits) >= 0.6 and (is_named or stands_out))
