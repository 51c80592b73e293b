"""A column of labels or of a nuisance, in the user's own values."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autobayes.errors import InputError, listing
from autobayes.parsing.cells import categorise
from autobayes.parsing.numbers import Mark, NumberFormat, Parsed, decimal_mark, not_a_number, settle_numbers, to_numbers

UNKNOWN = -1
Codes = NDArray[np.int64]

_QUANTILE_BINS = 8


@dataclass(frozen=True)
class LabelColumn:
    name: str
    cells: "pd.Series[Any]"
    from_text: bool = False
    """A text file has no types, so its labels may be given the type that they look like."""
    decimal: Mark | None = None
    """That file's decimal mark."""
    _read: dict[NumberFormat, Parsed] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def format(self) -> NumberFormat:
        """What the marks in these cells mean, as the column itself or else its file shows."""
        settled, formats = settle_numbers(self.cells.to_frame(self.name), self.decimal, ())
        present = np.abs(to_numbers(settled[self.name], self.decimal or ".")[0])
        largest = present.max(initial=0, where=np.isfinite(present))
        return formats.get(self.name) or NumberFormat.for_size(largest, mark=self.decimal)

    @cached_property
    def has_fractions(self) -> bool:
        """Whether it is mostly numbers, of which some are not whole."""
        distinct = pd.Series(self.cells.dropna().unique()[:10_000])
        mark = None if distinct.dtype.kind in "biuf" else decimal_mark(map(str, distinct))
        numbers, unreadable = to_numbers(distinct, mark or self.decimal or ".")
        return bool(unreadable.sum() < len(distinct) / 2 and (numbers[np.isfinite(numbers)] % 1).any())

    def numbers(self, written: NumberFormat | None = None) -> NDArray[np.float64]:
        """NaN where a label is missing. Text and infinite values are refused."""
        if (written := written or self.format) not in self._read:
            self._read[written] = written.read(self.cells)
        numbers, unreadable = self._read[written]
        if unreadable.any():
            raise not_a_number(self.name, self.cells, unreadable)
        if len(rows := np.flatnonzero(np.isinf(numbers))):
            raise InputError(
                f"The label {self.name!r} is infinite in row {listing(rows + 1)}. "
                "Correct such a cell, or empty it, so that its row counts as unlabelled."
            )
        return numbers


def as_column(values: Any, name: str, rows: int) -> "pd.Series[Any]":
    """One value a row. An index is dropped, so rows pair up by position."""
    if not isinstance(values, pd.Series):
        array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
        if array.ndim == 0 or array.size != len(array):
            raise InputError(f"{name!r} must have one value a row; its shape is {array.shape}.")
        values = pd.Series(array.ravel()).infer_objects()
    if len(values) != rows:
        raise InputError(f"{name!r} has {len(values)} values, but the measurements have {rows} rows.")
    return pd.Series(values).reset_index(drop=True)


def sorted_levels(column: "pd.Series[Any]", *, fold_case: bool) -> tuple[NDArray[np.int64], list[str], Any]:
    """Each row's place among the distinct values, their texts in order, and their numbers if all are numbers."""
    codes, texts = categorise(column, fold_case=fold_case)
    numbers, _ = to_numbers(pd.Series(texts, dtype=object), decimal_mark(texts) or ".")
    numeric = not np.isnan(numbers).any()
    order = np.argsort(numbers if numeric else [t.casefold() if fold_case else t for t in texts], kind="stable")
    recoded = np.append(np.argsort(order), UNKNOWN)[codes]
    return recoded, [texts[i] for i in order], numbers[order] if numeric else None


def quantile_bins(values: NDArray[np.float64]) -> Codes:
    """Each value's place among eight stretches with as many values each, or UNKNOWN for NaN."""
    known = ~np.isnan(values)
    edges = np.quantile(values[known], np.arange(1, _QUANTILE_BINS) / _QUANTILE_BINS) if known.any() else np.empty(0)
    return np.where(known, np.searchsorted(edges, values), UNKNOWN)


def places_by(codes: Codes) -> list[Codes]:
    """The places of each code that occurs, in the order of the codes."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
