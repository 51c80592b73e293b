"""Image files, labelled by their folders or by a table."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autobayes.data.lazy import Array, LazyArray
from autobayes.data.measurements import channels_first, spaced
from autobayes.data.pixels import on_paper
from autobayes.data.samples import Samples, Spelling
from autobayes.data.schema import Schema
from autobayes.errors import InputError, listing, reading
from autobayes.parsing.cells import find_column, text_of
from autobayes.parsing.labels import Codes
from autobayes.tensors.hardware import usable_cores

if TYPE_CHECKING:
    from PIL.Image import Image

SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
_LONGEST_SIDE = 224
_INSPECTED = 200
_THREADED_PIXELS = 64 * 64
"""With fewer, decoding a file is all overhead, which threads cannot share."""
_ORIENTATION, _TURNED = 0x0112, (5, 6, 7, 8)


@dataclass(frozen=True, eq=False)
class ImageFiles(LazyArray):
    paths: NDArray[Any]
    row: tuple[int, ...]
    kind: np.dtype[Any]
    """The deepest among the pictures that were inspected."""

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.paths), *self.row

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.kind

    def take(self, rows: Codes) -> Self:
        return replace(self, paths=self.paths[rows])

    def within(self, side: int) -> Self:
        """With no side longer than this."""
        return replace(self, row=(*_scaled(self.row[:2], side), self.row[2]))

    def stored(self) -> Array:
        """Each file is decoded once."""
        return np.asarray(self)

    def read(self) -> NDArray[Any]:
        x = np.zeros(self.shape, self.kind)
        channels, height, width = channels_first(x).shape[1:]

        def decode(i: int) -> None:
            pixels = _pixels(_opened(self.paths[i], max(height, width)), channels, (width, height))
            channels_first(x)[i] = np.moveaxis(np.atleast_3d(_as_deep_as(pixels, self.kind, self.paths[i])), 2, 0)

        with ThreadPoolExecutor(usable_cores()) as threads:
            list((threads.map if height * width > _THREADED_PIXELS else map)(decode, range(len(x))))
        return x


def read_images(folder: Path, found: Sequence[Path], schema: Schema | None) -> Samples:
    """The folder above a picture is its class, and the one above that its domain."""
    top = len(folder.parts)
    parents = [(folder.resolve().name, *path.parts[top:-1]) for path in found]
    depth, notes = Counter(map(len, parents)).most_common(1)[0][0], []
    if not schema and (loose := [path.name for path, own in zip(found, parents, strict=True) if len(own) < depth]):
        notes.append(f"These pictures lie outside the folders of the classes, and are skipped: {listing(loose, 3)}.")
        found, parents = (
            [p for p, own in zip(found, parents, strict=True) if len(own) >= depth],
            [own for own in parents if len(own) >= depth],
        )
    samples = _samples(folder, found, schema).noting(*notes)
    if depth == 1:
        return samples
    levels = [own[depth - 2 : depth] if len(own) >= depth else (None, None) for own in parents]
    domains, classes = np.array(levels, object).T
    nuisances = ("domain",) * (len(set(domains) - {None}) > 1)
    columns = {"class": classes, "domain": domains}
    return replace(samples, columns=columns, spelling=Spelling(), label="class", nuisances=nuisances)


def read_listed(folder: Path, found: Sequence[Path], table: pd.DataFrame, schema: Schema | None) -> Samples:
    """Those of the images that the table names."""
    samples = _samples(folder, _named_by(table, found, folder), schema)
    columns: dict[str, Any] = {str(name): values for name, values in table.items()}
    domains = [name.split("/")[-3] if name.count("/") > 1 else None for name in samples.index["file"]]
    if None not in domains and len(set(domains)) > 1 and not find_column("domain", columns):
        samples, columns = replace(samples, nuisances=("domain",)), columns | {"domain": np.array(domains, object)}
    return replace(samples, columns=columns, files=tuple(found))


def _samples(folder: Path, paths: Sequence[Path], schema: Schema | None) -> Samples:
    """They take the model's shape, or else the commonest."""
    sizes, modes = zip(*(_header(paths[i]) for i in spaced(len(paths), _INSPECTED)), strict=True)
    shape = (
        schema.given_shape if schema else (*_usual_size(sizes), 1 if all(mode[0] in "1LIF" for mode in modes) else 3)
    )
    if len(shape) not in (2, 3) or channels_first(np.empty((0, *shape))).shape[1] not in (1, 3):
        raise InputError(f"The model reads arrays of shape {shape}, which image files cannot supply.")
    deep = (paths[i] for i, mode in zip(spaced(len(paths), _INSPECTED), modes, strict=True) if mode[0] in "IF")
    kind = np.result_type(np.uint8, *{_pixels(_opened(path, 1), 1, (1, 1)).dtype for path in deep})
    (files := np.empty(len(paths), object))[:] = paths
    names = ["/".join(path.parts[len(folder.parts) :]) for path in paths]
    return Samples(ImageFiles(files, shape, kind), index={"file": names}, files=tuple(paths))


def _header(path: Path) -> tuple[tuple[int, int], str]:
    """The height and width once it is upright, and the mode."""
    from PIL import Image

    with reading(path), Image.open(path) as file:
        return file.size if file.getexif().get(_ORIENTATION) in _TURNED else (file.height, file.width), file.mode


def _opened(path: Path, side: int) -> "Image":
    """A large JPEG is decoded at a fraction of its size, which leaves at least twice this `side`."""
    from PIL import Image, ImageOps

    with reading(path), Image.open(path) as file:
        file.draft(None, (2 * side, 2 * side))
        return ImageOps.exif_transpose(file)


def _usual_size(sizes: Sequence[tuple[int, int]]) -> tuple[int, int]:
    """The commonest or, if most pictures have another, the median."""
    size, count = Counter(sizes).most_common(1)[0]
    return _scaled(size if 2 * count >= len(sizes) else np.median(sizes, 0).tolist(), _LONGEST_SIDE)


def _scaled(size: Sequence[float], side: int) -> tuple[int, int]:
    height, width = (max(1, round(length * min(1, side / max(size)))) for length in size)
    return height, width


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


def _as_deep_as(pixels: NDArray[Any], kind: np.dtype[Any], path: Path) -> NDArray[Any]:
    """Bytes and 16 bits, each on the other's scale."""
    if pixels.dtype == kind:
        return pixels
    if np.float32 in (pixels.dtype, kind):
        raise InputError(f"The folder mixes floating-point images with others, such as {path.name}. Use one kind.")
    return np.asarray(pixels.astype(kind) * 257 if pixels.dtype == np.uint8 else (pixels / 257).round())


def _keys(
    table: pd.DataFrame, found: Sequence[Path], folder: Path
) -> tuple[dict[str, list[str]], dict[str, list[Path]]]:
    """Each column's cells as keys, and the files that a key means: by path, name, or name without its suffix."""
    lookup: dict[str, list[Path]] = defaultdict(list)
    for path in found:
        for key in {"/".join(path.parts[len(folder.parts) :]), path.name, path.stem, path.stem.lstrip("0") or "0"}:
            lookup[key.casefold()].append(path)

    def key_of(cell: object) -> str:
        return text_of(cell).replace("\\", "/").removeprefix("./").casefold()

    return {str(name): list(map(key_of, cells)) for name, cells in table.items()}, lookup


def names_any(table: pd.DataFrame, found: Sequence[Path], folder: Path) -> bool:
    """Whether it is a table of these pictures' labels. One that a model wrote is not."""
    columns, lookup = _keys(table.head(_INSPECTED), found, folder)
    return "ood_score" not in columns and any(
        2 * sum(key in lookup for key in keys) >= len(keys) for keys in columns.values()
    )


def _named_by(table: pd.DataFrame, found: Sequence[Path], folder: Path) -> list[Path]:
    """The files of the column that names the most of them."""
    columns, lookup = _keys(table, found, folder)

    def fit(keys: list[str]) -> tuple[int, bool]:
        return len(lookup.keys() & keys), keys[0].endswith(SUFFIXES)

    keys = max(columns.values(), key=fit)
    tied = {name: [lookup.get(key) for key in other] for name, other in columns.items() if fit(other) == fit(keys)}
    if any(files != [lookup.get(key) for key in keys] for files in tied.values()):
        raise InputError(f"The columns {listing(tied)} of the table in {folder} could each name the images. Keep one.")
    for row, key in enumerate(keys, 1):
        if len(lookup[key]) != 1:
            raise InputError(f"Row {row} of the table in {folder} names {key!r}, which fits {len(lookup[key])} images.")
    return [lookup[key][0] for key in keys]
