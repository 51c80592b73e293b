"""What users hand over as measurements: data frames and arrays, and what an array's axes mean."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autobayes.data.lazy import Array, FileArray, LazyArray
from autobayes.errors import InputError, listing

Modality = Literal["table", "signal", "image"]


def has_names(x: Any) -> bool:
    return isinstance(x, pd.DataFrame) and not isinstance(x.columns, pd.RangeIndex)


def as_measurements(x: Any) -> Any:
    """`x` as a data frame or an array, once it is known to be a batch of rows."""
    if hasattr(x, "columns") and not isinstance(x, pd.DataFrame):
        x = pd.DataFrame({name: np.asarray(x[name]) for name in x.columns})
    if not isinstance(x := FileArray.of_map(x), pd.DataFrame):
        x = x if isinstance(x, LazyArray) else _stacked(x.toarray() if hasattr(x, "toarray") else x)
        if x.dtype.kind == "c" or (x.ndim > 2 and x.dtype.kind not in "biuf"):
            raise InputError(
                f"The measurements must be real numbers; got {x.dtype}."
                + " Complex data not supported." * (x.dtype.kind == "c")
            )
    if not 2 <= x.ndim <= 4:
        raise InputError(
            f"The measurements have shape {x.shape}. "
            "Reshape your data to (rows, features), (rows, channels, time) or images."
        )
    if 0 in x.shape:
        lacking = "feature(s)" if len(x) else "row(s)"
        raise InputError(f"The measurements have 0 {lacking} (shape={x.shape}) while a minimum of 1 is required.")
    return x


def _stacked(rows: Any) -> NDArray[Any]:
    """One array, also from a list, a series or an array of arrays."""
    try:
        array = np.asarray(rows)
        is_nested = array.dtype == object and array.size and isinstance(array.flat[0], np.ndarray | list)
        return np.array(array.tolist()) if is_nested else array
    except ValueError:
        shapes = sorted({_shape(row) for row in rows})
    if len({shape[:-1] for shape in shapes}) == 1 and all(shapes) and len(shapes) > 1:
        raise InputError(
            f"The rows have different lengths: {listing(shape[-1] for shape in shapes)}. Crop them to one length, "
            "or put the recordings in one long table and cut it with --window N (autobayes.windows)."
        )
    raise InputError(
        f"The rows, or the channels within a row, have different lengths or shapes: {listing(shapes)}. Give them one "
        "shape, or put the recordings in one long table and cut it with --window N (autobayes.windows)."
    )


def _shape(row: Any) -> tuple[int, ...]:
    return np.shape(row) if hasattr(row, "shape") else np.array(row, dtype=object).shape


def array_modality(x: Array, stated: Modality | None) -> Modality:
    """Unless it is stated, three axes are grey images when they are bytes or square, and otherwise a signal."""
    if stated == "table" or (stated == "signal" and x.ndim == 4):
        raise InputError(f"Measurements of shape {x.shape} cannot be a {stated}.")
    if x.ndim == 4 and min(x.shape[1], x.shape[3]) > 16:
        raise InputError(f"Images of shape {x.shape[1:]} have no axis of channels, first or last.")
    modality = stated or ("image" if x.ndim == 4 or x.dtype == np.uint8 or x.shape[1] == x.shape[2] else "signal")
    if modality == "signal" and (x.shape[2] < 2 or (not stated and x.shape[1] > x.shape[2])):
        raise InputError(
            f"The shape {x.shape} would mean {x.shape[1]} channels of {x.shape[2]} samples. If the axes are swapped, "
            "transpose to (rows, channels, time); if not, confirm with --modality signal or --modality image."
        )
    return modality


def channels_first(images: Any) -> Any:
    """A view of an array or a tensor."""
    if images.ndim == 3:
        return images[:, None]
    return images.swapaxes(2, 3).swapaxes(1, 2) if images.shape[3] < images.shape[1] else images


def rows_of(x: Any, rows: Any) -> Any:
    """Some rows of a data frame, a series or an array, by position."""
    if isinstance(x, LazyArray):
        return x.take(np.arange(len(x))[rows])
    return x.iloc[rows] if isinstance(x, pd.DataFrame | pd.Series) else np.asarray(x)[rows]


def spaced(count: int, most: int) -> NDArray[np.int64]:
    """At most so many places, spread evenly over `count`."""
    return np.linspace(0, count - 1, min(count, most)).astype(np.int64)


def excerpt(x: Array, cells: int) -> NDArray[Any]:
    """An array as it is. Of a lazy one, rows from all over it, with about so many cells in all."""
    return x[spaced(len(x), max(16, cells * len(x) // x.size))] if isinstance(x, LazyArray) else x
