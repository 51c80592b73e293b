"""How raw measurements become the array that networks read: decided once, then applied at prediction too."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel

from autobayes.data.cells import categorise, fold_name, to_numbers
from autobayes.data.samples import find_column
from autobayes.errors import InputError, listing

Modality = Literal["table", "signal", "image"]


class Column(BaseModel, frozen=True):
    name: str
    position: int
    """Its place among the measurement columns as given, by which unnamed input is matched."""
    categories: tuple[str, ...] | None = None
    """For text, the values that get an indicator each."""

    @property
    def width(self) -> int:
        return 1 if self.categories is None else len(self.categories)


class Windowing(BaseModel, frozen=True):
    """How a long table of samples becomes rows."""

    length: int
    stride: int
    breaks: tuple[str, ...] = ()
    """Columns, besides the label and nuisances, whose changes start a new recording."""
    clock: str | None = None


class Schema(BaseModel, frozen=True):
    modality: Modality
    given_shape: tuple[int, ...]
    """The shape of one row as users give it."""
    columns: tuple[Column, ...] = ()
    named: bool = False
    rate: float | None = None
    channels: tuple[str, ...] = ()
    windowing: Windowing | None = None
    pixels: tuple[float, float] | None = None
    """For images, the values of black and white."""

    @cached_property
    def text_columns(self) -> list[str]:
        return [column.name for column in self.columns if column.categories is not None]

    def encode(self, x: Any) -> NDArray[Any]:
        """(n, features), (n, channels, time) or (n, channels, height, width). Missing values are NaN."""
        x = as_measurements(x)
        if self.modality == "table" and self.named and has_names(x):
            return self._encode_table(x, self._positions_by_name(x))
        if x.shape[1:] != self.given_shape:
            swapped = " Swap the last two axes." if x.shape[:0:-1] == self.given_shape else ""
            raise InputError(
                f"The model was trained on rows of shape {self.given_shape}, but these have {x.shape[1:]}.{swapped}"
            )
        if self.modality == "table" and isinstance(x, np.ndarray) and x.dtype.kind in "biuf" and not self.text_columns:
            used = x if len(self.columns) == x.shape[1] else x[:, [column.position for column in self.columns]]
            return np.ascontiguousarray(used, np.float32)
        if self.modality == "table":
            return self._encode_table(pd.DataFrame(x, copy=False), [c.position for c in self.columns])
        array = np.asarray(x)
        array = channels_first(array) if self.modality == "image" else array
        return np.ascontiguousarray(array, np.uint8 if array.dtype == np.uint8 else np.float32)

    def _positions_by_name(self, frame: pd.DataFrame) -> list[int]:
        names = [str(name) for name in frame.columns]
        alike = defaultdict(list)
        for name in names:
            alike[fold_name(name)].append(name)
        found = {c.name: find_column(c.name, alike[fold_name(c.name)]) for c in self.columns}
        if absent := [repr(name) for name, match in found.items() if match is None]:
            raise InputError(f"The model needs columns that the data lacks: {listing(absent)}.")
        place: dict[str | None, int] = {name: i for i, name in enumerate(names)}
        return [place[match] for match in found.values()]

    def _encode_table(self, frame: pd.DataFrame, positions: Sequence[int]) -> NDArray[np.float32]:
        numeric = [pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes]
        if not self.text_columns and all(numeric[i] for i in positions):
            chosen = frame if list(positions) == list(range(len(numeric))) else frame.iloc[:, list(positions)]
            return np.ascontiguousarray(chosen.to_numpy(np.float32))
        encoded = np.empty((len(frame), sum(column.width for column in self.columns)), np.float32)
        start = 0
        for column, position in zip(self.columns, positions, strict=True):
            encoded[:, start : start + column.width] = _encode_column(column, frame.iloc[:, position])
            start += column.width
        return encoded


def _encode_column(column: Column, cells: "pd.Series[Any]") -> NDArray[Any]:
    if column.categories is None:
        numbers, unreadable = to_numbers(cells)
        if unreadable.any():
            raise not_a_number(column.name, cells, unreadable)
        return numbers[:, None]
    codes, texts = categorise(cells, fold_case=True)
    known = {category: i for i, category in enumerate(column.categories)}
    places = np.array([*(known.get(text.casefold(), -1) for text in texts), -1])
    return np.asarray(places[codes, None] == np.arange(column.width))


def not_a_number(name: str, cells: "pd.Series[Any]", unreadable: NDArray[np.bool_]) -> InputError:
    row = int(unreadable.argmax())
    return InputError(
        f"Column {name!r} holds numbers, but its row {row + 1} holds {cells.iloc[row]!r}. "
        "Correct that cell, or ignore the column."
    )


def has_names(x: Any) -> bool:
    return isinstance(x, pd.DataFrame) and not isinstance(x.columns, pd.RangeIndex)


def as_measurements(x: Any) -> Any:
    """`x` as a data frame or an array, once it is known to be a batch of rows."""
    if hasattr(x, "columns") and not isinstance(x, pd.DataFrame):
        x = pd.DataFrame({name: np.asarray(x[name]) for name in x.columns})
    if not isinstance(x, pd.DataFrame):
        x = np.asarray(x.toarray() if hasattr(x, "toarray") else x)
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


def array_modality(x: NDArray[Any], stated: Modality | None) -> Modality:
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


def pixel_range(images: NDArray[Any]) -> tuple[float, float]:
    """0 to 1 or 0 to 255 where the values fit, and otherwise their own ends."""
    if images.dtype == np.uint8:
        return 0, 255
    low, high = float(np.fmin.reduce(images, None)), float(np.fmax.reduce(images, None))
    if not np.isfinite(high - low):
        return 0, 1
    return (0, 1 if high <= 1 else 255) if low >= 0 and (high <= 1 or 127 < high <= 255) else (low, high)
