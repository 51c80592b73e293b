"""What a model expects of its input. It is settled at training and saved, and it reads each row on its own."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike, NDArray
from pydantic import BaseModel

from autobayes.data.lazy import Array, LazyArray, Mapped
from autobayes.data.measurements import Modality, as_measurements, channels_first, has_names, rows_of, spaced
from autobayes.data.pixels import PixelScale
from autobayes.errors import InputError, listing
from autobayes.parsing.cells import categorise, find_column, fold_name, places_among
from autobayes.parsing.numbers import NumberFormat, not_a_number

_MOST_LEVEL_OVER_SPREAD = 1e4
"""Beyond this, single precision keeps less than three digits of what varies."""
_CELLS_AT_ONCE = 2**22


class Column(BaseModel, frozen=True):
    name: str
    position: int
    """Its place among the measurement columns as given, by which unnamed input is matched."""
    categories: tuple[str, ...] | None = None
    """For text, the values that get an indicator each."""
    format: NumberFormat = NumberFormat()

    @property
    def width(self) -> int:
        return 1 if self.categories is None else len(self.categories)

    def encode(self, cells: "pd.Series[Any]") -> NDArray[Any]:
        """(rows, width)."""
        if self.categories is None:
            numbers, unreadable = self.format.read(cells)
            if unreadable.any():
                raise not_a_number(self.name, cells, unreadable)
            return numbers[:, None]
        codes, texts = categorise(cells, fold_case=True)
        places = np.append(places_among([text.casefold() for text in texts], self.categories), -1)
        return np.asarray(places[codes, None] == np.arange(self.width))


class Clock(BaseModel, frozen=True):
    """A column that tells the time, in its own units."""

    name: str
    format: NumberFormat = NumberFormat()
    shows_gaps: bool = True
    """One that is known only by its values may be a measurement, whose jumps must not cut windows."""
    tick: float | None = None
    """Its usual step forward, against which a gap is judged."""
    periods: tuple[float, float] | None = None
    """The least and the most time from one row to the next, as a mean over a training recording."""


class Windowing(BaseModel, frozen=True):
    """How a long table of samples becomes rows."""

    length: int
    stride: int
    columns: tuple[Column, ...]
    """The channels."""
    breaks: tuple[str, ...] = ()
    """Columns, besides the label and nuisances, whose changes start a new recording."""
    flowing: tuple[str, ...] = ()
    """Labels whose changes do not. A window has the value of its last row."""
    clocks: tuple[Clock, ...] = ()
    precise: bool = False
    """Whether a channel needs double precision until its offset is taken off."""

    @cached_property
    def table(self) -> "Schema":
        return Schema(modality="table", given_shape=(len(self.columns),), columns=self.columns, named=True)


class Epoching(BaseModel, frozen=True):
    """How continuous recordings become rows: epochs around their events, or else windows."""

    epoch: tuple[float, float] | None = None
    """From and to, in seconds after an event. Both ends are included."""
    window: int | None = None
    stride: int | None = None
    """Both in samples."""
    band: tuple[float, float] | None = None
    events: tuple[str, ...] = ()
    """The annotations to cut at. By default, all."""


class Schema(BaseModel, frozen=True):
    modality: Modality
    given_shape: tuple[int, ...]
    """The shape of one row as users give it."""
    columns: tuple[Column, ...] = ()
    named: bool = False
    units: tuple[str, ...] = ()
    """The words in the training file's row of units."""
    offsets: dict[int, float] = {}
    """By their place in an encoded row, the levels that are taken off before numbers are cut to single precision."""
    rate: float | None = None
    start: float | None = None
    """The time of an epoch's first sample, in seconds after its event."""
    channels: tuple[str, ...] = ()
    unused_channels: tuple[int, ...] = ()
    windowing: Windowing | None = None
    epoching: Epoching | None = None
    pixels: PixelScale | None = None
    time: Clock | None = None
    """The column that the user named as the order of the rows."""

    @property
    def stride(self) -> int | None:
        """The samples from one row to the next, if rows are consecutive windows."""
        if self.epoching and self.epoching.window:
            return self.epoching.stride or self.epoching.window
        return self.windowing.stride if self.windowing else None

    @cached_property
    def text_columns(self) -> list[str]:
        return [column.name for column in self.columns if column.categories is not None]

    @cached_property
    def encoded_columns(self) -> list[str]:
        """The names along an encoded table's row, with one such as hand=left for each category."""
        return [
            n for c in self.columns for n in ([f"{c.name}={v}" for v in c.categories] if c.categories else [c.name])
        ]

    @cached_property
    def needed_columns(self) -> list[str]:
        """The names that a new table must have."""
        return [c.name for c in (self.windowing.columns if self.windowing else self.columns if self.named else ())]

    @cached_property
    def formats(self) -> dict[str, NumberFormat]:
        """Of the columns of numbers that are known by name."""
        if self.windowing:
            return self.windowing.table.formats | {clock.name: clock.format for clock in self.windowing.clocks}
        return {column.name: column.format for column in self.columns if self.named and column.categories is None}

    @cached_property
    def used_channels(self) -> list[int]:
        return [i for i in range(self.given_shape[0]) if i not in self.unused_channels]

    @cached_property
    def places(self) -> dict[str, range]:
        """Where each column or channel lies along the first axis of an encoded row."""
        if self.modality == "table":
            ends = np.cumsum([column.width for column in self.columns]).tolist()
            return {c.name: range(end - c.width, end) for c, end in zip(self.columns, ends, strict=True)}
        is_image = self.modality == "image"
        used = range(channels_first(np.empty((0, *self.given_shape))).shape[1]) if is_image else self.used_channels
        return {self.channels[c] if self.channels else str(c): range(i, i + 1) for i, c in enumerate(used)}

    @property
    def levels(self) -> NDArray[np.float64]:
        """The offsets, shaped to broadcast over encoded rows."""
        levels = np.zeros(sum(map(len, self.places.values())))
        levels[list(self.offsets)] = list(self.offsets.values())
        return levels if self.modality == "table" else levels[:, None]

    def encode(self, x: Any) -> NDArray[Any]:
        """(n, features), (n, channels, time) or (n, channels, height, width). Missing values are NaN."""
        x = np.asarray(x) if isinstance(x := as_measurements(x), LazyArray) else x
        if not self.offsets:
            return self.values(x)
        pieces = []
        step = max(1, _CELLS_AT_ONCE // int(np.prod(x.shape[1:]))) if isinstance(x, np.ndarray) else len(x)
        for start in range(0, len(x), step):
            exact = self.values(rows_of(x, slice(start, start + step)), np.float64)
            pieces.append(_as(exact - self.levels, np.float32))
        return np.concatenate(pieces)

    def encode_lazily(self, x: Any) -> Array:
        return Mapped.of(x, self.encode) if isinstance(x, LazyArray) else self.encode(x)

    def values(self, x: Any, dtype: DTypeLike = np.float32) -> NDArray[Any]:
        """The same, but with no offset taken off."""
        if self.modality == "table" and self.named and has_names(x):
            return self._table(x, self.positions_in(x), dtype)
        if x.shape[1:] != self.given_shape:
            swapped = " Swap the last two axes." if x.shape[:0:-1] == self.given_shape else ""
            raise InputError(
                f"The model was trained on rows of shape {self.given_shape}, but these have {x.shape[1:]}.{swapped}"
            )
        if self.pixels:
            images = self.pixels.applied_to(channels_first(x))
            return _as(images, np.uint8 if images.dtype == np.uint8 else dtype)
        if self.modality != "table":
            return _as(x[:, self.used_channels] if self.unused_channels else x, dtype)
        if isinstance(x, np.ndarray) and x.dtype.kind in "biuf" and not self.text_columns:
            return _as(x if len(self.columns) == x.shape[1] else x[:, [c.position for c in self.columns]], dtype)
        return self._table(pd.DataFrame(x, copy=False), [c.position for c in self.columns], dtype)

    def with_offsets_for(self, x: Any) -> "Schema":
        """For training rows, in which a column or channel may vary little beside its size, as a coordinate does."""
        if self.pixels or (not isinstance(x, pd.DataFrame) and np.can_cast(x.dtype, np.float32)):
            return self
        rows = spaced(len(x), 64)
        sample = self.values(x[rows] if isinstance(x, LazyArray) else rows_of(x, rows), np.float64)
        sample = np.moveaxis(sample, 1, -1).reshape(-1, sample.shape[1])
        ordered = np.sort(np.where(np.isfinite(sample), sample, np.nan)[spaced(len(sample), 256)], 0)
        last = np.isfinite(ordered).sum(0) - 1
        low, lower, level, upper, high = (
            ordered[(share * last).round().astype(int), np.arange(len(last))] for share in (0, 0.1, 0.5, 0.9, 1)
        )
        spread = np.where(upper > lower, upper - lower, high - low)
        narrow = np.flatnonzero((np.abs(level) > _MOST_LEVEL_OVER_SPREAD * spread) & (spread > 0))
        return self.model_copy(update={"offsets": dict(zip(narrow.tolist(), level[narrow].tolist(), strict=True))})

    def without(self, names: Sequence[str]) -> "Schema":
        """A schema that skips the named columns or channels. Call it before `with_offsets_for`."""
        if self.modality == "table":
            change: dict[str, Any] = {"columns": tuple(c for c in self.columns if c.name not in names)}
        else:
            change = {"unused_channels": tuple(self.places[name].start for name in names)}
        return self.updated(**change)

    def updated(self, **fields: Any) -> "Schema":
        """Unlike a copy, it has none of what was cached for the earlier fields."""
        return Schema(**({name: getattr(self, name) for name in Schema.model_fields} | fields))

    def positions_in(self, frame: pd.DataFrame) -> list[int]:
        """Of the columns in use, by their names."""
        names = [str(name) for name in frame.columns]
        alike = defaultdict(list)
        for name in names:
            alike[fold_name(name)].append(name)
        found = {c.name: find_column(c.name, alike[fold_name(c.name)]) for c in self.columns}
        if absent := [repr(name) for name, match in found.items() if match is None]:
            raise InputError(f"The model needs columns that the data lacks: {listing(absent)}.")
        place: dict[str | None, int] = {name: i for i, name in enumerate(names)}
        return [place[match] for match in found.values()]

    def _table(self, frame: pd.DataFrame, positions: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
        numeric = [kind.kind in "biuf" for kind in frame.dtypes]
        with np.errstate(over="ignore"):
            if not self.text_columns and all(numeric[i] for i in positions):
                chosen = frame if list(positions) == list(range(len(numeric))) else frame.iloc[:, list(positions)]
                return np.ascontiguousarray(chosen.to_numpy(dtype))
            encoded = np.empty((len(frame), sum(column.width for column in self.columns)), dtype)
            for column, position, place in zip(self.columns, positions, self.places.values(), strict=True):
                encoded[:, place.start : place.stop] = column.encode(frame.iloc[:, position])
        return encoded


def _as(array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """A number too large for the type becomes infinite, and so counts as missing."""
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(array, dtype)
