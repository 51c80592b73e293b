"""Read any supported file, or folder, into samples."""

import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from autobayes.data.delimited import parse_delimited, read_delimited
from autobayes.data.epochs import read_epochs
from autobayes.data.images import find_images, read_images
from autobayes.data.samples import MOST_BYTES, Samples
from autobayes.data.schema import Schema
from autobayes.errors import InputError, listing, reading, require
from autobayes.parsing.cells import find_column, fold_name

_DELIMITED = (".csv", ".tsv", ".txt", ".tab", ".dat", "")
_RATE_KEYS = ("rate", "sfreq", "fs", "srate", "sampling_rate")


def read_file(path: Path, text_columns: Collection[str] = (), schema: Schema | None = None) -> Samples:
    """`text_columns` keep their spelling. `schema` is that of the model which the rows are for, if there is one."""
    if path.is_dir():
        return _read_folder(path, text_columns, schema)
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    _check_size(path, path.stat().st_size)
    return replace(_read_one(path, text_columns, schema), files=(path,))


def _read_one(path: Path, text_columns: Collection[str], schema: Schema | None) -> Samples:
    suffix = path.suffix.lower()
    if suffix in _DELIMITED:
        return read_delimited(path, text_columns, schema)
    if suffix == ".npz":
        return _read_npz(path)
    if suffix == ".xlsx":
        return _read_workbook(path, text_columns, schema)
    if suffix in (".parquet", ".pq"):
        return Samples(_read_parquet(path))
    if _is_fif(path):
        return read_epochs([path])
    raise InputError(
        f"Cannot read {suffix} files such as {path}. Use .csv, .tsv, .xlsx, .parquet, .npz or .fif, "
        "or a folder of images."
    )


def _is_fif(path: Path) -> bool:
    return path.name.lower().endswith((".fif", ".fif.gz"))


def _read_folder(folder: Path, text_columns: Collection[str], schema: Schema | None) -> Samples:
    files = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    if epochs := list(filter(_is_fif, files)):
        return replace(read_epochs(epochs), files=tuple(epochs))
    tables = [path for path in files if path.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet")]
    if not (images := find_images(folder)):
        advice = (
            f"To read a table, name its file, such as {tables[0]}, after joining any others to it." if tables else ""
        )
        raise InputError(f"The folder {folder} has no images and no .fif files. {advice}".strip())
    if schema and schema.modality != "image":
        raise InputError(f"The folder {folder} holds images, but the model reads a {schema.modality}.")
    if len(tables) > 1:
        raise InputError(f"{folder} has several tables ({listing(t.name for t in tables)}). Keep the one of labels.")
    if not tables and text_columns and not schema:
        raise InputError(
            f"The folder {folder} has images but no table of their labels. Add a .csv file to it, with a column "
            f"of file names and the columns {listing(dict.fromkeys(text_columns))}."
        )
    table = pd.DataFrame((labels := read_file(tables[0], text_columns)).x) if tables else None
    samples = read_images(folder, images, table, schema.given_shape if schema else None)
    return replace(samples, spelling=labels.spelling if tables else None, files=(*tables, *images))


@contextmanager
def _archive(path: Path, advice: str) -> Iterator[None]:
    """Refuse a zip file that unpacks to too much, and explain a failure to read it."""
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
        yield
    except InputError:
        raise
    except (ValueError, LookupError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read {path}, which may be cut short: {error}. {advice}") from None


def _read_npz(path: Path) -> Samples:
    advice = "Save it again with numpy.savez, as arrays of numbers or text."
    with _archive(path, advice), np.load(path, allow_pickle=False) as file:
        arrays = dict(file)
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
    return Samples(arrays.pop(key), arrays, rate=rate)


def _read_workbook(path: Path, text_columns: Collection[str], schema: Schema | None) -> Samples:
    """The one sheet with content or, of several, the one whose header has the columns that are wanted."""
    require("openpyxl", "tables")
    with _archive(path, "Save it again as .xlsx or .csv."):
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
    if pd.DataFrame(samples.x).isna().any(axis=None) and _has_unsolved_formulas(path):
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


def _read_parquet(path: Path) -> pd.DataFrame:
    parquet = require("pyarrow.parquet", "tables")
    with reading(path):
        metadata = parquet.read_metadata(path)
        _check_size(path, 4 * metadata.num_rows * metadata.num_columns)
        frame = pd.read_parquet(path)
        return frame.reset_index(drop=not any(frame.index.names))


def _check_size(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"{path} holds {size / 2**30:.0f} GB; the limit is {MOST_BYTES // 2**30} GB.")
