"""Readers of packed files: NumPy archives, workbooks and Parquet."""

import math
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autobayes.data.delimited import parse_delimited
from autobayes.data.lazy import FileArray
from autobayes.data.samples import MOST_BYTES, Samples
from autobayes.data.schema import Schema
from autobayes.errors import InputError, listing, reading, require
from autobayes.parsing.cells import find_column, fold_name
from autobayes.tensors import scratch

_ZIP_HEADER = 30
"""The bytes before a member's name. The last four are the lengths of that name and of its extra field."""
_RATE_KEYS = ("rate", "sfreq", "fs", "srate", "sampling_rate")


@contextmanager
def _explained(path: Path, advice: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, LookupError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read {path}, which may be cut short: {error}. {advice}") from None


def read_npz(path: Path) -> Samples:
    with (
        _explained(path, "Save it again with numpy.savez, as arrays of numbers or text."),
        zipfile.ZipFile(path) as file,
    ):
        members = {member.filename.removesuffix(".npy"): member for member in file.infolist()}
        lazy = {name: x for name, member in members.items() if (x := _in_archive(path, member)) is not None}
        check_size(path, sum(member.file_size for name, member in members.items() if name not in lazy))
        arrays = {name: lazy[name] if name in lazy else _array(file.open(member)) for name, member in members.items()}
    return _of_arrays(path, arrays)


def read_npy(path: Path, files: Sequence[Path]) -> Samples:
    """One file of measurements, or a folder in which each file is an array by its name."""
    arrays: dict[str, Any] = {}
    for file in files:
        with _explained(file, "Save it again with numpy.save, as an array of numbers or text."):
            if (array := _on_disk(file, 0)) is None:
                check_size(file, file.stat().st_size)
            arrays[file.stem if path.is_dir() else "x"] = _array(file.open("rb")) if array is None else array
    return _of_arrays(path, arrays)


def _array(file: IO[bytes]) -> NDArray[Any]:
    with file:
        return np.lib.format.read_array(file, allow_pickle=False)


def _in_archive(path: Path, member: zipfile.ZipInfo) -> FileArray | None:
    if member.compress_type != zipfile.ZIP_STORED:
        return None
    name, extra = np.fromfile(path, "<u2", 2, offset=member.header_offset + _ZIP_HEADER - 4).tolist()
    return _on_disk(path, member.header_offset + _ZIP_HEADER + name + extra)


def _on_disk(path: Path, start: int) -> FileArray | None:
    """The array that starts there, if it is of signals or images and too large to be held."""
    with path.open("rb") as file:
        file.seek(start)
        is_first = np.lib.format.read_magic(file) == (1, 0)
        header = np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0
        (shape, by_column, dtype), offset = header(file), file.tell()
    size = math.prod(shape) * dtype.itemsize
    if len(shape) < 3 or by_column or dtype.kind not in "biuf" or size <= scratch.MOST_IN_MEMORY:
        return None
    if offset + size > path.stat().st_size:
        raise EOFError("it ends before its array does")
    return FileArray(path.resolve(), offset, shape[1:], dtype, np.arange(shape[0]))


def _of_arrays(path: Path, arrays: dict[str, Any]) -> Samples:
    key = find_column("x", arrays)
    if key is None:
        raise InputError(f"{path} has no array 'x' of measurements. It holds: {listing(arrays)}.")
    rates = next(
        (np.unique(a) for name, a in arrays.items() if fold_name(name) in _RATE_KEYS and a.dtype.kind in "iuf"),
        np.empty(0),
    )
    if arrays[key].ndim == 3 and len(rates) > 1:
        raise InputError(f"{path} mixes sampling rates ({listing(rates)}). Resample to one.")
    rate = float(rates[0]) if arrays[key].ndim <= 3 and len(rates) == 1 else None
    return Samples(arrays.pop(key), arrays, rate=rate, label="y")


def read_workbook(path: Path, text_columns: Collection[str], schema: Schema | None) -> Samples:
    """The one sheet with content or, of several, the one whose header has the columns that are wanted."""
    require("openpyxl", "tables")
    with _explained(path, "Save it again as .xlsx or .csv."), zipfile.ZipFile(path) as archive:
        check_size(path, sum(member.file_size for member in archive.infolist()))
        book = pd.read_excel(path, sheet_name=None, header=None, dtype=object, keep_default_na=False)
    wanted = set(map(fold_name, (schema and schema.needed_columns) or text_columns))
    found = {
        name: max(len(wanted.intersection(map(fold_name, row))) for row in sheet.head(50).to_numpy())
        for name, sheet in book.items()
        if not sheet.empty
    }
    chosen = [name for name, count in found.items() if 2 * count > max(found.values())]
    if schema and not chosen:  # The model knows no names, but it knows how many columns it reads.
        chosen = [name for name in found if book[name].shape[1:] == schema.given_shape]
    if len(chosen := chosen or list(found)) != 1:
        raise InputError(f"{path} needs one sheet of data; it has {listing(chosen) or 'none'}. Save one table in it.")
    content = book[chosen[0]].map(_beyond_doubt).to_csv(sep="\t", header=False, index=False).encode()
    samples = parse_delimited(content, path, text_columns, schema)
    if samples.frame.isna().any(axis=None) and _has_unsolved_formulas(path):
        return samples.noting(
            "Warning: formulas with no saved value count as empty. Save the workbook in a spreadsheet."
        )
    return samples


def _has_unsolved_formulas(path: Path) -> bool:
    """As a program writes them, when no spreadsheet has opened the file since."""
    with zipfile.ZipFile(path) as archive:
        sheets = (archive.read(name) for name in archive.namelist() if name.startswith("xl/worksheets/"))
        return any(re.search(rb'<c(?![^>]*t="str")[^>]*><f[^<]*</f>(<v ?/>|<v></v>)?</c>', sheet) for sheet in sheets)


def _beyond_doubt(cell: object) -> object:
    """A fourth decimal tells a cell that holds the number 1.234 from one in which that text was typed."""
    return f"{cell}0" if isinstance(cell, float) and str(cell)[-4:-3] == "." else cell


def read_parquet(path: Path) -> pd.DataFrame:
    parquet = require("pyarrow.parquet", "tables")
    with reading(path):
        metadata = parquet.read_metadata(path)
        check_size(path, 4 * metadata.num_rows * metadata.num_columns)
        frame = pd.read_parquet(path)
        return frame.reset_index(drop=not any(frame.index.names))


def check_size(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"{path} holds {size / 2**30:.0f} GB; the limit is {MOST_BYTES // 2**30} GB.")
