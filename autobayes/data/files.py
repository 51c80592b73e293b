"""Read any supported file, or folder, into samples."""

from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

import pandas as pd

from autobayes.data.delimited import read_delimited
from autobayes.data.epochs import read_epochs
from autobayes.data.images import find_images, read_images
from autobayes.data.packed import check_size, read_npz, read_parquet, read_workbook
from autobayes.data.samples import Samples
from autobayes.data.schema import Schema
from autobayes.errors import InputError, listing

Reader = Callable[[Path, Collection[str], Schema | None], Samples]
"""Takes the arguments of `read_file`."""

_READERS: dict[str, Reader] = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".tab", ".dat", ""), read_delimited),
    ".xlsx": read_workbook,
    **dict.fromkeys((".parquet", ".pq"), lambda path, *_: Samples(read_parquet(path))),
    ".npz": lambda path, *_: read_npz(path),
    ".fif": lambda path, *_: read_epochs([path]),
}


def read_file(path: Path, text_columns: Collection[str] = (), schema: Schema | None = None) -> Samples:
    """`text_columns` keep their spelling. `schema` is that of the model which the rows are for, if there is one."""
    if path.is_dir():
        return _read_folder(path, text_columns, schema)
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    check_size(path, path.stat().st_size)
    return replace(_read_one(path, text_columns, schema), files=(path,))


def _read_one(path: Path, text_columns: Collection[str], schema: Schema | None) -> Samples:
    suffix = ".fif" if _is_fif(path) else path.suffix.lower()
    if suffix not in _READERS:
        known = ", ".join(filter(None, _READERS))
        raise InputError(f"Cannot read {suffix} files such as {path}. Use {known}, or a folder of images.")
    return _READERS[suffix](path, text_columns, schema)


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
