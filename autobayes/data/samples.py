"""Rows as they arrive, from a file, a named data set or memory, before any column has a role."""

import zipfile
import zlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autobayes.data.cells import fold_name
from autobayes.data.delimited import read_delimited
from autobayes.errors import InputError, listing, nearest

MOST_BYTES = 32 * 2**30
"""Data is held in memory, so a file that is, or unpacks to, more than this is refused."""


@dataclass(frozen=True)
class Samples:
    x: pd.DataFrame | NDArray[Any]
    """A table, whose columns may include the label and nuisances; or an array of measurements."""
    columns: dict[str, Any] = field(default_factory=dict)
    """Per-row values that stand beside `x`."""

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


def read_file(path: Path, text_columns: Collection[str] = ()) -> Samples:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    _check_size(path, path.stat().st_size)
    if path.suffix.lower() == ".npz":
        return _read_npz(path)
    if path.suffix.lower() in (".csv", ".tsv", ".txt", ".tab", ".dat", ""):
        return Samples(read_delimited(path, text_columns))
    raise InputError(f"Cannot read {path.suffix} files such as {path}. Save it as .csv, .tsv or .npz.")


def _read_npz(path: Path) -> Samples:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        _check_size(path, size)
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read {path}: {error}. Save it again with numpy.savez, as arrays of numbers or text."
        ) from None
    key = find_column("x", arrays)
    if key is None:
        raise InputError(f"{path} has no array 'x' of measurements. It holds: {listing(arrays)}.")
    return Samples(arrays.pop(key), arrays)


def _check_size(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"{path} holds {size / 2**30:.0f} GB; the limit is {MOST_BYTES // 2**30} GB.")
