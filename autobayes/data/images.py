"""A folder of images, with a table of their labels."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autobayes.data.measurements import channels_first
from autobayes.data.pixels import on_paper
from autobayes.data.samples import MOST_BYTES, Samples
from autobayes.errors import InputError, listing, reading
from autobayes.parsing.cells import text_of

if TYPE_CHECKING:
    from PIL.Image import Image

_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
_LONGEST_SIDE = 128
_INSPECTED = 200


def find_images(folder: Path) -> list[Path]:
    return sorted(p for p in folder.rglob("*") if p.suffix.lower() in _SUFFIXES and not p.name.startswith("."))


def read_images(folder: Path, found: list[Path], table: pd.DataFrame | None, shape: tuple[int, ...] | None) -> Samples:
    """Those of the images that the table names or, without one, all. They take `shape`, or else the commonest."""
    paths = found if table is None else _named_by(table, found, folder)
    shape = shape or _commonest_shape(paths)
    channels, height, width = channels_first(np.empty((0, *shape))).shape[1:]
    if channels not in (1, 3):
        raise InputError(f"The model reads arrays of shape {shape}, which image files cannot supply.")
    if len(paths) * np.prod(shape) > MOST_BYTES:
        raise InputError(f"The images in {folder} would take more than {MOST_BYTES // 2**30} GB.")
    x = np.zeros((len(paths), *shape), np.uint8)
    for i, path in enumerate(paths):
        pixels = _pixels(_opened(path), channels, (width, height))
        if pixels.dtype != x.dtype:
            if i and np.float32 in (pixels.dtype, x.dtype):
                raise InputError(
                    f"{folder} mixes floating-point images with others, such as {path.name}. Use one kind."
                )
            x, pixels = (_deepened(x, pixels.dtype), pixels) if x.dtype == np.uint8 else (x, _deepened(pixels, x.dtype))
        channels_first(x)[i] = np.moveaxis(np.atleast_3d(pixels), 2, 0)
    columns = {} if table is None else {str(name): values for name, values in table.items()}
    return Samples(x, columns, index={"file": [path.relative_to(folder).as_posix() for path in paths]})


def _opened(path: Path) -> "Image":
    from PIL import Image, ImageOps

    with reading(path), Image.open(path) as file:
        return ImageOps.exif_transpose(file)


def _commonest_shape(paths: list[Path]) -> tuple[int, ...]:
    kinds = [(image.size, image.mode[0]) for image in map(_opened, paths[:: 1 + len(paths) // _INSPECTED])]
    width, height = Counter(size for size, _ in kinds).most_common(1)[0][0]
    scale, is_grey = min(1, _LONGEST_SIDE / max(width, height)), all(mode in "1LIF" for _, mode in kinds)
    return max(1, round(height * scale)), max(1, round(width * scale)), 1 if is_grey else 3


def _pixels(image: "Image", channels: int, size: tuple[int, int]) -> NDArray[Any]:
    """Bytes, 16 bits or floats, as the file has them."""
    from PIL import Image

    if image.mode[0] in "IF":
        deep = np.asarray(image.convert("F").resize(size))
        is_16_bits = image.mode[0] == "I" and not (np.asarray(image, np.int64) >> 16).any()
        return deep.round().clip(0, 2**16 - 1).astype(np.uint16) if is_16_bits else deep
    if image.has_transparency_data:
        rgba = np.asarray(image.convert("RGBA"))
        image = Image.fromarray(on_paper(rgba[..., :3], rgba[..., 3:] / 255, 255).round().astype(np.uint8))
    return np.asarray(image.convert("RGB" if channels == 3 else "L").resize(size))


def _deepened(pixels: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Bytes on the scale of 16 bits."""
    return np.asarray(pixels.astype(dtype) * 257)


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
