"""Rows, with the costly things that have been computed from them."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property, partial

import torch
from torch import Tensor

from autobayes.data.rows import InMemory, RowSource
from autobayes.tensors.scratch import MOST_IN_MEMORY, scratch_like

_CELLS_AT_ONCE = 2**19
_CACHE_BYTES = 3 * 2**28
_DISK_OVER_MEMORY = 16
"""A tensor that is too large for memory lies in a file, and takes so many times less of the room."""

Pace = Callable[[float], None]
"""Called with the share of some work that is done. It raises to give up."""
RowFunction = Callable[[Tensor], Tensor]


def unhurried(done: float) -> None:
    """The pace of work that is never given up."""


class _Store:
    """Tensors that threads share, each computed once, and kept while they are among the latest that fit."""

    def __init__(self, most_bytes: int) -> None:
        self._values: dict[Hashable, Tensor] = {}
        self._room = most_bytes
        self._guard = threading.Lock()
        self._locks: dict[Hashable, threading.Lock] = defaultdict(threading.Lock)

    def get(self, key: Hashable, compute: Callable[[], Tensor]) -> Tensor:
        if torch.compiler.is_exporting():
            return self._values[key] if key in self._values else self._values.setdefault(key, compute())
        with self._guard:
            lock = self._locks[key]
        with lock:
            value = self._values.get(key)
            value = compute() if value is None else value
            with self._guard:
                self._room -= _room_for(value) if self._values.pop(key, None) is None else 0
                self._values[key] = value  # Last in the order of eviction.
                while self._room < 0:
                    self._room += _room_for(self._values.pop(next(iter(self._values))))
        return value


def _room_for(value: Tensor) -> int:
    return value.nbytes // (_DISK_OVER_MEMORY if value.is_cpu and value.nbytes > MOST_IN_MEMORY else 1)


class FeatureCache:
    """Every member that reads these rows shares what their front ends make of them."""

    def __init__(
        self, x: Tensor | RowSource, groups: Tensor | None = None, known: Mapping[str, Tensor] | None = None
    ) -> None:
        """`groups` are needed where each group is to be adapted by its own rows, as in a search."""
        self.source, self.groups = InMemory(x) if isinstance(x, Tensor) else x, groups
        self.known, self._store = {} if known is None else known, _Store(_CACHE_BYTES)

    @property
    def x(self) -> Tensor:
        return self.source.take(slice(None))

    def of_rows(self, key: Hashable, function: RowFunction, pace: Pace = unhurried) -> Tensor:
        """A function that treats each row on its own, and every group alike."""
        if isinstance(key, str) and key in self.known:
            return self.known[key]
        return self.once(key, partial(_in_chunks, self.source, function, pace))

    def of_group(self, key: Hashable, function: RowFunction, pace: Pace = unhurried) -> Tensor:
        """The same for one that depends on the group that these rows belong to."""
        return self.once(key, lambda: _in_chunks(InMemory(self.x), function, pace))

    def once(self, key: Hashable, compute: Callable[[], Tensor]) -> Tensor:
        """Anything else that belongs to these rows."""
        return self._store.get(key, compute)

    def part(self, places: Tensor) -> "FeatureCache":
        """Some of the rows, which share what does not depend on their group."""
        return _Part(self, places)

    def afresh(self) -> "FeatureCache":
        """The same rows, to be read under another summary of their group."""
        return _Afresh(self)

    def by_group(self, function: Callable[["FeatureCache"], Tensor], pace: Pace = unhurried) -> Tensor:
        """A function of each group's rows, put back in the order of them all."""
        assert self.groups is not None
        groups = self.groups.argsort(stable=True).split(self.groups.unique(return_counts=True)[1].tolist())
        shared: dict[Hashable, Tensor] = {}
        return _gathered(groups, lambda i: function(_Group(self, i, groups[i], shared, pace)), pace)


class _Afresh(FeatureCache):
    def __init__(self, whole: FeatureCache) -> None:
        self.whole, self._store = whole, _Store(_CACHE_BYTES)

    @property
    def x(self) -> Tensor:
        return self.whole.x

    def of_rows(self, key: Hashable, function: RowFunction, pace: Pace = unhurried) -> Tensor:
        return self.whole.of_rows(key, function, pace)


class _Part(FeatureCache):
    def __init__(self, whole: FeatureCache, places: Tensor) -> None:
        self.whole, self.places, self._store = whole, places, _Store(_CACHE_BYTES)

    @cached_property
    def x(self) -> Tensor:
        return self.whole.source.take(self.places)

    def part(self, places: Tensor) -> FeatureCache:
        return _Part(self.whole, self.places[places])

    def of_rows(self, key: Hashable, function: RowFunction, pace: Pace = unhurried) -> Tensor:
        return self.whole.of_rows(key, function)[self.places]


class _Group(_Part):
    """One group's share of a cache."""

    def __init__(
        self, whole: FeatureCache, number: int, places: Tensor, shared: dict[Hashable, Tensor], pace: Pace
    ) -> None:
        """`shared` holds what all the groups read, which the cache could drop between one group and the next."""
        self.whole, self.number, self.places, self.shared, self.pace = whole, number, places, shared, pace

    def of_rows(self, key: Hashable, function: RowFunction, pace: Pace = unhurried) -> Tensor:
        if key not in self.shared:
            self.shared[key] = self.whole.of_rows(key, function, self.pace)
        return self.shared[key][self.places]

    def once(self, key: Hashable, compute: Callable[[], Tensor]) -> Tensor:
        return self.whole.once((key, self.number), compute)


def _in_chunks(source: RowSource, function: RowFunction, pace: Pace) -> Tensor:
    size = max(1, _CELLS_AT_ONCE // math.prod(source.shape[1:]))
    if torch.compiler.is_exporting() or source.shape[0] <= size:
        pace(0)
        return function(source.take(slice(None)))
    chunks = [slice(start, start + size) for start in range(0, source.shape[0], size)]
    return _gathered(torch.arange(source.shape[0]).split(size), lambda i: function(source.take(chunks[i])), pace)


def _gathered(pieces: Sequence[Tensor], compute: Callable[[int], Tensor], pace: Pace) -> Tensor:
    """The result for each piece, at that piece's places."""
    out = None
    for i, places in enumerate(pieces):
        pace(i / len(pieces))
        result = compute(i)
        out = scratch_like(result, (sum(map(len, pieces)), *result.shape[1:])) if out is None else out
        out[places] = result
    assert out is not None
    return out
