"""Read any supported file, or folder, into samples."""

import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from autobayes.data.cells import fold_name
from autobayes.data.delimited import parse_delimited, read_delimited
from autobayes.data.epochs import read_epochs
from autobayes.data.images import read_images
from autobayes.data.samples import MOST_BYTES, Samples, find_column
from autobayes.errors import InputError, listing, reading, require

_DELIMITED = (".csv", ".tsv", ".txt", ".tab", ".dat", "")
_RATE_KEYS = ("rate", "sfreq", "fs", "sampling_rate")


def read_file(path: Path, text_columns: Collection[str] = (), image_shape: tuple[int, ...] | None = None) -> Samples:
    """`text_columns` keep their spelling, the first being the label. A folder's images take `image_shape`."""
    if path.is_dir():
        return _read_folder(path, text_columns, image_shape)
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    _check_size(path, path.stat().st_size)
    suffix = path.suffix.lower()
    if suffix in _DELIMITED:
        return Samples(read_delimited(path, text_columns))
    if suffix == ".npz":
        return _read_npz(path)
    if suffix == ".xlsx":
        return Samples(_read_workbook(path, text_columns))
    if suffix in (".parquet", ".pq"):
        return Samples(_read_parquet(path))
    if _is_fif(path):
        return read_epochs([path])
    raise InputError(f"Cannot read {suffix} files such as {path}. Use .csv, .tsv, .xlsx, .parquet, .npz or .fif.")


def _is_fif(path: Path) -> bool:
    return path.name.lower().endswith((".fif", ".fif.gz"))


def _read_folder(folder: Path, text_columns: Collection[str], image_shape: tuple[int, ...] | None) -> Samples:
    files = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    if epochs := list(filter(_is_fif, files)):
        return read_epochs(epochs)
    tables = [path for path in files if path.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet")]
    if len(tables) > 1:
        raise InputError(f"{folder} has several tables ({listing(t.name for t in tables)}). Keep the one of labels.")
    return read_images(folder, pd.DataFrame(read_file(tables[0], text_columns).x) if tables else None, image_shape)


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
        (np.unique(a) for name, a in arrays.items() if name in _RATE_KEYS and a.dtype.kind in "iuf"), np.empty(0)
    )
    if arrays[key].ndim == 3 and len(rates) > 1:
        raise InputError(f"{path} mixes sampling rates ({listing(rates)}). Resample to one.")
    rate = float(rates[0]) if arrays[key].ndim == 3 and len(rates) else None
    return Samples(arrays.pop(key), arrays, rate=rate)


def _read_workbook(path: Path, text_columns: Collection[str]) -> pd.DataFrame:
    """The one sheet with content or, of several, the one that has the label."""
    require("openpyxl", "tables")
    with _archive(path, "Save it again as .xlsx or .csv."):
        book = pd.read_excel(path, sheet_name=None, header=None, dtype=object, keep_default_na=False)
    sheets = [name for name, sheet in book.items() if not sheet.empty]
    label = fold_name(next(iter(text_columns), ""))
    labelled = [name for name in sheets if label in map(fold_name, book[name].head(50).to_numpy().flat)]
    chosen = labelled if len(sheets) > 1 else sheets
    if len(chosen) != 1:
        raise InputError(f"{path} needs one sheet of data; it has {listing(sheets) or 'none'}. Save one table in it.")
    return parse_delimited(book[chosen[0]].to_csv(sep="\t", header=False, index=False).encode(), path, text_columns)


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
