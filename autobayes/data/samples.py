"""Rows as they arrive, from a file, a named data set or memory, before any column has a role."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autobayes.data.lazy import Array, LazyArray
from autobayes.data.measurements import rows_of, spaced
from autobayes.data.schema import Epoching, Windowing
from autobayes.errors import InputError, listing, nearest
from autobayes.parsing.cells import find_column
from autobayes.parsing.labels import LabelColumn, as_column
from autobayes.parsing.numbers import Mark
from autobayes.tensors.scratch import MOST_IN_MEMORY

if TYPE_CHECKING:
    from autobayes.data.recordings import Recording

MOST_BYTES = 32 * 2**30
"""A file that must be held in memory is refused if it is, or unpacks to, more than this."""


@dataclass(frozen=True)
class Spelling:
    """How a table that was read from text is written."""

    decimal: Mark | None = None
    units: tuple[str, ...] = ()


@dataclass(frozen=True)
class Cut:
    """Where windows came from, so that a model can take its own channels from the same rows."""

    table: pd.DataFrame
    starts: NDArray[np.int64]
    windowing: Windowing


@dataclass(frozen=True)
class Samples:
    x: pd.DataFrame | Array
    """A table, whose columns may include the label and nuisances; or an array of measurements."""
    columns: dict[str, Any] = field(default_factory=dict)
    """Per-row values that stand beside `x`."""
    rate: float | None = None
    """A signal's samples per second."""
    channels: tuple[str, ...] = ()
    """The names along the second axis of an array."""
    index: dict[str, Any] = field(default_factory=dict)
    """Where each row came from, when that is not just a row of the file."""
    notes: tuple[str, ...] = ()
    start: float | None = None
    """The time of an epoch's first sample, in seconds after its event."""
    spelling: Spelling | None = None
    cut: Cut | None = None
    files: tuple[Path, ...] = ()
    """Those that were read."""
    recordings: tuple["Recording", ...] = ()
    """Continuous ones that have yet to be cut. Until then there are no rows."""
    epoching: Epoching | None = None
    label: str | None = None
    nuisances: tuple[str, ...] = ()
    """The columns that the layout of the files means for these roles, where the user names none. Of the nuisances,
    the first that is not the label is taken."""

    @property
    def frame(self) -> pd.DataFrame:
        """Of a table, whose columns are named by the `channels` if it is an array."""
        if isinstance(self.x, pd.DataFrame):
            return self.x
        return pd.DataFrame(np.asarray(self.x), columns=list(self.channels) or None, copy=False)

    @property
    def names(self) -> list[str]:
        return [*self.columns, *(map(str, self.x.columns) if isinstance(self.x, pd.DataFrame) else ())]

    def column(self, name: str) -> tuple[str, Any]:
        """The column that `name` means: its own name, and its values."""
        found = find_column(name, self.names)
        if found is None:
            hint = f"Did you mean {nearest(name, self.names)!r}? Found: {listing(self.names)}." if self.names else ""
            raise InputError(f"There is no column {name!r}. {hint}".strip())
        if found in self.columns:
            return found, self.columns[found]
        assert isinstance(self.x, pd.DataFrame)
        return found, self.x.iloc[:, self.names.index(found) - len(self.columns)]

    def labels(self, name: str) -> LabelColumn:
        name, values = self.column(name)
        decimal = self.spelling.decimal if self.spelling else None
        return LabelColumn(name, as_column(values, name, len(self.x)), self.spelling is not None, decimal)

    def noting(self, *notes: str) -> "Samples":
        return replace(self, notes=(*self.notes, *notes))

    def abridged(self) -> "Samples":
        """As they are or, if they are read lazily and would not fit in memory, some from all over."""
        if not isinstance(self.x, LazyArray) or self.x.is_small:
            return self
        dropped = np.ones(count := len(self.x), bool)
        dropped[spaced(count, MOST_IN_MEMORY * count // (self.x.size * self.x.dtype.itemsize))] = False
        return self.without(dropped).noting(f"Only {(~dropped).sum():,} of the {count:,} rows are read.")

    def without(self, rows: NDArray[np.bool_]) -> "Samples":
        def rest(columns: dict[str, Any]) -> dict[str, Any]:
            return {n: rows_of(v, ~rows) if np.shape(v)[:1] == rows.shape else v for n, v in columns.items()}

        return replace(self, x=rows_of(self.x, ~rows), columns=rest(self.columns), index=rest(self.index))
