"""Rows as they arrive, from a file, a named data set or memory, before any column has a role."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from autobayes.data.cells import fold_name
from autobayes.errors import InputError, listing, nearest

MOST_BYTES = 32 * 2**30
"""Data is held in memory, so a file that is, or unpacks to, more than this is refused."""


@dataclass(frozen=True)
class Samples:
    x: pd.DataFrame | NDArray[Any]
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


def find_column(name: str, names: Iterable[str]) -> str | None:
    """The one of `names` that is `name` exactly or, failing that, but for letter case and spacing."""
    folded = fold_name(name)
    alike = [other for other in names if fold_name(other) == folded]
    matches = [other for other in alike if other == name] or alike
    if len(matches) > 1:
        raise InputError(f"{len(matches)} columns are named {name!r}. Rename all but one.")
    return matches[0] if matches else None
