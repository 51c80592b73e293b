"""Arrays of signals or images whose rows are read only when they are asked for."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from autobayes.errors import InputError
from autobayes.parsing.labels import Codes
from autobayes.progress import counting
from autobayes.tensors import scratch

_CELLS_AT_ONCE = 2**22


class LazyArray(ABC):
    """It is indexed as an array is, by its rows first, and gives arrays."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @property
    @abstractmethod
    def dtype(self) -> np.dtype[Any]: ...

    @abstractmethod
    def take(self, rows: Codes) -> Self:
        """Some of the rows, still unread."""

    @abstractmethod
    def read(self) -> NDArray[Any]:
        """All the rows at once."""

    def stored(self) -> "Array":
        """In a form that can be read again and again."""
        return np.asarray(self) if self.is_small else self

    @property
    def is_small(self) -> bool:
        return self.size * self.dtype.itemsize <= scratch.MOST_IN_MEMORY

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> NDArray[Any]:
        rows, *rest = key if isinstance(key, tuple) else (key,)
        if isinstance(rows, int | np.integer):
            return np.asarray(self.take(np.array([range(len(self))[rows]])).read()[0, *rest])
        rows = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else np.asarray(rows)
        some = self.take(np.flatnonzero(rows) if rows.dtype == bool else rows)
        return np.concatenate([piece[:, *rest] for piece in pieces_of(some)]) if rest else some.read()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        whole, done = scratch.scratch_array(self.shape, dtype or self.dtype), 0
        for piece in counting(pieces_of(self), len(self), "Reading rows"):
            whole[done : (done := done + len(piece))] = piece
        return whole


Array = NDArray[Any] | LazyArray


def pieces_of(x: Array, cells: int = _CELLS_AT_ONCE) -> Iterator[NDArray[Any]]:
    step = max(1, cells // math.prod(x.shape[1:]))
    return (x[start : start + step] for start in range(0, max(1, len(x)), step))


def stored(x: Any) -> Any:
    return x.stored() if isinstance(x, LazyArray) else x


@dataclass(frozen=True, eq=False)
class FileArray(LazyArray):
    """It reads the file without mapping it, so that neither the address space nor the resident memory grows."""

    path: Path
    offset: int
    row: tuple[int, ...]
    kind: np.dtype[Any]
    rows: Codes

    @classmethod
    def of_map(cls, x: Any) -> Any:
        """In place of a large memory map of signals or images. Anything else is left as it is."""
        is_plain = isinstance(x, np.memmap) and x.filename and x.mode != "c" and x.flags.c_contiguous
        if not (is_plain and x.ndim > 2 and x.nbytes > scratch.MOST_IN_MEMORY and Path(x.filename).is_file()):
            return x
        whole = x
        while isinstance(whole.base, np.memmap):
            whole = whole.base
        x.flush()
        offset = whole.offset + x.ctypes.data - whole.ctypes.data
        return cls(Path(x.filename), offset, x.shape[1:], x.dtype, np.arange(len(x)))

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.rows), *self.row

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.kind

    def take(self, rows: Codes) -> Self:
        return replace(self, rows=self.rows[rows])

    def read(self) -> NDArray[Any]:
        size = math.prod(self.row) * self.kind.itemsize
        content, starts = np.empty((len(self), size), np.uint8), np.flatnonzero(np.diff(self.rows, prepend=-2) != 1)
        with self.path.open("rb") as file:
            for start, run in zip(starts, np.split(content, starts[1:]), strict=False):
                file.seek(self.offset + int(self.rows[start]) * size)
                if file.readinto(run.data) < run.nbytes:
                    raise InputError(f"{self.path} is cut short. Save it again.")
        return content.view(self.kind).reshape(self.shape)


@dataclass(frozen=True, eq=False)
class Windows(LazyArray):
    """Of a (time, channels) signal."""

    signal: NDArray[Any]
    starts: Codes
    length: int

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.starts), self.signal.shape[1], self.length

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.signal.dtype

    def take(self, rows: Codes) -> Self:
        return replace(self, starts=self.starts[rows])

    def read(self) -> NDArray[Any]:
        return np.asarray(np.lib.stride_tricks.sliding_window_view(self.signal, self.length, 0)[self.starts])

    def stored(self) -> Array:
        """Windows that overlap stay views of their signal."""
        return self if (np.diff(np.sort(self.starts)) < self.length).any() else super().stored()


@dataclass(frozen=True, eq=False)
class Mapped(LazyArray):
    """A function of each row."""

    base: Array
    function: Callable[[NDArray[Any]], NDArray[Any]]
    like: NDArray[Any]
    """No rows, of the result's shape and type."""
    rows: Codes

    @classmethod
    def of(cls, base: LazyArray, function: Callable[[NDArray[Any]], NDArray[Any]]) -> "Mapped":
        return cls(base, function, function(base[:1])[:0].copy(), np.arange(len(base)))

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.rows), *self.like.shape[1:]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.like.dtype

    def take(self, rows: Codes) -> Self:
        return replace(self, rows=self.rows[rows])

    def read(self) -> NDArray[Any]:
        return self.function(self.base[self.rows]).astype(self.dtype, copy=False) if len(self) else self.like

    def stored(self) -> Array:
        base = self.base.take(self.rows) if isinstance(self.base, LazyArray) else self.base[self.rows]
        if isinstance(kept := stored(base), np.ndarray) and self.is_small:
            return self.function(kept)
        return replace(self, base=kept, rows=np.arange(len(self)))
