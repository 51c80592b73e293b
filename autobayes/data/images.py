"""A folder of images, with a table of their labels."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from autobayes.data.cells import text_of
from autobayes.data.samples import MOST_BYTES, Samples
from autobayes.errors import InputError, listing, reading

_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
_LONGEST_SIDE = 128
_INSPECTED = 200


def read_images(folder: Path, table: pd.DataFrame | None, shape: tuple[int, ...] | None) -> Samples:
    """The images that the table names or, without one, all of them. They take `shape`, or else the commonest."""
    from PIL import Image, ImageOps

    found = sorted(p for p in folder.rglob("*") if p.suffix.lower() in _SUFFIXES and not p.name.startswith("."))
    if not found:
        raise InputError(f"The folder {folder} has no images and no .fif files.")
    paths = found if table is None else _named_by(table, found, folder)

    def opened(path: Path) -> Image.Image:
        with reading(path), Image.open(path) as file:
            return ImageOps.exif_transpose(file)

    kinds = [(image.size, image.mode[0]) for image in map(opened, paths[:: 1 + len(paths) // _INSPECTED])]
    modes = {mode for _, mode in kinds}
    is_deep = bool(modes & set("IF"))  # 16-bit or floating-point pixels, which bytes cannot hold.
    if shape is None:
        width, height = Counter(size for size, _ in kinds).most_common(1)[0][0]
        scale = min(1, _LONGEST_SIDE / max(width, height))
        shape = (max(1, round(height * scale)), max(1, round(width * scale)), 1 if modes <= set("1LIF") else 3)
    if len(shape) == 3 and shape[2] not in (1, 3):
        raise InputError(f"The model reads arrays of shape {shape}, which image files cannot supply.")
    if len(paths) * np.prod(shape) > MOST_BYTES:
        raise InputError(f"The images in {folder} would take more than {MOST_BYTES // 2**30} GB.")
    x = np.empty((len(paths), *shape), np.float32 if is_deep else np.uint8)
    for row, path in zip(x, paths, strict=True):
        image = opened(path)
        if (image.mode[0] in "IF") != is_deep:
            raise InputError(f"{folder} mixes 8-bit images with deeper ones, such as {path.name}. Convert them to one.")
        mode = "RGB" if shape[2:] == (3,) else "F" if is_deep else "L"
        row[:] = np.asarray(image.convert(mode).resize((shape[1], shape[0]))).reshape(shape)
    columns = {} if table is None else {str(name): values for name, values in table.items()}
    return Samples(x, columns, index={"file": [path.relative_to(folder).as_posix() for path in paths]})


def _named_by(table: pd.DataFrame, found: list[Path], folder: Path) -> list[Path]:
    """The files of the column that names the most of them: by path, by name or by name without its suffix."""
    lookup: dict[str, list[Path]] = defaultdict(list)
    for path in found:
        for key in {path.relative_to(folder).as_posix(), path.name, path.stem, path.stem.lstrip("0") or "0"}:
            lookup[key.casefold()].append(path)

    def key_of(cell: object) -> str:
        return text_of(cell).replace("\\", "/").removeprefix("./").casefold()

    def fit(keys: list[str]) -> tuple[int, bool]:
        return len(lookup.keys() & keys), keys[0].endswith(_SUFFIXES)

    columns = {str(name): list(map(key_of, cells)) for name, cells in table.items()}
    keys = max(columns.values(), key=fit)
    if not fit(keys)[0]:
        raise InputError(f"No column of the table in {folder} names its images.")
    tied = {name: [lookup.get(key) for key in other] for name, other in columns.items() if fit(other) == fit(keys)}
    if any(files != [lookup.get(key) for key in keys] for files in tied.values()):
        raise InputError(f"The columns {listing(tied)} of the table in {folder} could each name the images. Keep one.")
    for row, key in enumerate(keys, 1):
        if len(lookup[key]) != 1:
            raise InputError(f"Row {row} of the table in {folder} names {key!r}, which fits {len(lookup[key])} images.")
    return [lookup[key][0] for key in keys]
