"""Read any supported file, or folder, into samples."""

import os
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from autobayes.data import images, recordings
from autobayes.data.delimited import read_delimited
from autobayes.data.epochs import kind_of_fif, of_epochs, read_epochs
from autobayes.data.packed import check_size, read_npy, read_npz, read_parquet, read_workbook
from autobayes.data.samples import Samples
from autobayes.data.schema import Schema
from autobayes.errors import InputError, listing

Reader = Callable[[Path, Collection[str], Schema | None], Samples]
"""Takes the arguments of `read_file`."""

_TABLES: dict[str, Reader] = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".tab", ".dat", ""), read_delimited),
    ".xlsx": read_workbook,
    **dict.fromkeys((".parquet", ".pq"), lambda path, *_: Samples(read_parquet(path))),
}
_READERS: dict[str, Reader] = {
    **_TABLES,
    ".npz": lambda path, *_: read_npz(path),
    ".npy": lambda path, *_: read_npy(path, [path]),
    **dict.fromkeys(recordings.SUFFIXES, lambda path, *_: _read_signals(path.parent, [path])),
    **dict.fromkeys(images.SUFFIXES, lambda path, _, schema: images.read_images(path.parent, [path], schema)),
}


def as_samples(x: Any, text_columns: Collection[str] = (), schema: Schema | None = None) -> Samples:
    """What users give in Python: a path, MNE's objects, or measurements as they are."""
    if isinstance(x, str | os.PathLike):
        return read_file(Path(x), text_columns, schema)
    if hasattr(x, "ch_names") and hasattr(x, "event_id"):
        return of_epochs(x)
    return x if isinstance(x, Samples) else recordings.of_raw(x) or Samples(x)


def read_file(path: Path, text_columns: Collection[str] = (), schema: Schema | None = None) -> Samples:
    """`text_columns` keep their spelling. `schema` is that of the model which the rows are for, if there is one."""
    if path.is_dir():
        return _read_folder(path, text_columns, schema)
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if (suffix := _suffix(path)) not in _READERS:
        known = ", ".join(suffix for suffix in _READERS if suffix and suffix not in images.SUFFIXES)
        raise InputError(f"Cannot read {suffix} files such as {path}. Use {known}, or a folder of images.")
    if suffix in _TABLES:
        check_size(path, path.stat().st_size)
    samples = _READERS[suffix](path, text_columns, schema)
    return replace(samples, files=tuple(dict.fromkeys((path, *samples.files))))


def _suffix(path: Path) -> str:
    return ".fif" if path.name.lower().endswith(".fif.gz") else path.suffix.lower()


def _files_in(folder: Path) -> list[Path]:
    """At any depth, without what systems and editors leave behind, and without run folders."""
    found, seen = list[str](), set[str]()
    for home, folders, names in os.walk(folder, followlinks=True):
        is_skipped = (real := os.path.realpath(home)) in seen or ("run.json" in names and home != str(folder))
        seen.add(real)
        folders[:] = [] if is_skipped else sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        found += [] if is_skipped else [f"{home}/{name}" for name in names if not name.startswith((".", "~$"))]
    return list(map(Path, sorted(found, key=lambda name: name.split("/"))))


def _read_signals(folder: Path, files: list[Path]) -> Samples:
    """An analysis leaves other FIF files beside its recordings, such as an ICA's."""
    kinds = {path: kind_of_fif(path) if _suffix(path) == ".fif" else "raw" for path in files}
    raw, epochs = ([path for path in files if kinds[path] == kind] for kind in ("raw", "epochs"))
    if files and not (raw or epochs):
        kind = {"evoked": "an average (Evoked)"}.get(kinds[files[0]], f"MNE's {kinds[files[0]]}")
        raise InputError(f"{files[0]} holds {kind}, not Epochs or a recording.")
    if used := [path for path in epochs if path.parent == folder or not raw]:
        samples = replace(read_epochs(used), files=tuple(used), label="event")
    else:
        samples = recordings.read_recordings(folder, used := raw)
    if others := [path.relative_to(folder).as_posix() for path in files if path not in used]:
        return samples.noting(f"These files are of another kind, and are skipped: {listing(others, 3)}.")
    return samples


def _read_folder(folder: Path, text_columns: Collection[str], schema: Schema | None) -> Samples:
    files = _files_in(folder)
    suffixes, top = list(map(_suffix, files)), sorted(path for path in folder.iterdir() if path.is_file())

    def having(wanted: Collection[str]) -> list[Path]:
        return [path for path, suffix in zip(files, suffixes, strict=True) if suffix in wanted]

    if signals := having(recordings.SUFFIXES):
        return _read_signals(folder, recordings.without_derivatives(folder, signals))
    if any(path.name.lower() == "x.npy" for path in top):
        arrays = [path for path in having([".npy"]) if path in top]
        return replace(read_npy(folder, arrays), files=tuple(arrays))
    tables = [path for path in having((".csv", ".tsv", ".xlsx", ".parquet")) if path in top]
    if not (pictures := having(images.SUFFIXES)):
        advice = (
            f"To read a table, name its file, such as {tables[0]}, after joining any others to it." if tables else ""
        )
        raise InputError(f"The folder {folder} has no images, recordings or x.npy. {advice}".strip())
    if schema and schema.modality != "image":
        raise InputError(f"The folder {folder} holds images, but the model reads a {schema.modality}.")
    samples = _read_pictures(folder, pictures, tables, text_columns, schema)
    if strays := sorted(set(files).difference(pictures, samples.files)):
        names = listing((path.relative_to(folder).as_posix() for path in strays), 3)
        return samples.noting(f"These files are not pictures, and are skipped: {names}.")
    return samples


def _read_pictures(
    folder: Path, pictures: list[Path], tables: list[Path], text_columns: Collection[str], schema: Schema | None
) -> Samples:
    """Labelled by a table that names them, or else by their folders."""
    read = {path: read_file(path, text_columns) for path in tables}
    naming = [path for path, table in read.items() if images.names_any(table.frame, pictures, folder)]
    if len(naming) > 1:
        raise InputError(f"{folder} has several tables ({listing(t.name for t in naming)}). Keep the one of labels.")
    if naming:
        samples = images.read_listed(folder, pictures, (table := read[naming[0]]).frame, schema)
        return replace(samples, spelling=table.spelling, files=(*naming, *samples.files))
    if all(path.parent == folder for path in pictures):
        if tables:
            raise InputError(f"No column of the table in {folder} names its images.")
        if not schema and text_columns:
            raise InputError(
                f"The folder {folder} has images but no table of their labels. Put each class in a folder of its own, "
                "or add a .csv file with a column of file names and the columns "
                f"{listing(dict.fromkeys(text_columns))}."
            )
    return images.read_images(folder, pictures, schema)
