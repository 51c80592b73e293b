"""What a network reads: the measurements after their front ends and any adaptation."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from autobayes.nets.front_ends import ADAPTERS, FRONT_ENDS
from autobayes.nets.layers import without_gaps
from autobayes.nets.spec import Settings, Shapes
from autobayes.plugin import Component

_CELLS_AT_ONCE = 2**19
_CACHE_BYTES = 2**29

Pace = Callable[[float], None]
"""Called with the share of a front end that is done. It raises to give up."""


class View(Settings, frozen=True):
    alignment: Component | None = None
    front_ends: tuple[Component, ...] = ()
    adapter: Component | None = None
    rate: float | None = None
    parts: tuple[tuple[int, ...], ...] = ()
    """Channels that form a measurement node, and so pass through the front ends together."""

    @property
    def is_adaptive(self) -> bool:
        return self.alignment is not None or self.adapter is not None

    def shapes(self, raw: Shapes) -> Shapes:
        """The shapes that a network on this view needs, found by passing made-up rows through it."""
        viewer = Viewer(torch.randn(2, *raw.row, generator=torch.Generator().manual_seed(0)))
        row, parts = viewer(self).shape[1:], raw.parts
        if parts and self.front_ends:
            widths = torch.tensor([sum(f.shape[1] for f in viewer.features(self, part)) for part in parts])
            parts = tuple(tuple(places.tolist()) for places in torch.arange(int(widths.sum())).split(widths.tolist()))
        if self.adapter and ADAPTERS.get(self.adapter.name).adds_context:
            own = viewer(self.model_copy(update={"adapter": None})).shape[1]
            parts = (*(parts or [tuple(range(own))]), tuple(range(own, row[0])))
        return raw.model_copy(update={"row": tuple(row), "parts": parts})

    def __str__(self) -> str:
        return " ".join(step.name for step in (self.alignment, *self.front_ends, self.adapter) if step)


class Viewer:
    """Views of one set of rows. Threads share it, and it keeps the costly steps while they fit in its cache."""

    def __init__(self, x: Tensor, groups: Tensor | None = None, summaries: dict[str, Tensor] | None = None) -> None:
        """With `groups`, each is adapted by its own rows. Without, the rows are all one group.

        That group's `summaries` are used where they are given, and otherwise computed and added.
        """
        self.x, self.groups = x, groups
        self.summaries = {} if summaries is None else summaries
        self._cache: dict[str, Tensor] = {}
        self._guard = threading.Lock()
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def __call__(self, view: View, pace: Pace = lambda done: None) -> Tensor:
        if view.front_ends:
            x = torch.cat([f for part in view.parts or [()] for f in self.features(view, part, pace)], 1)
        else:
            x = self._aligned(view)
        return self._adapted(view.adapter, view.model_dump_json(), x) if view.adapter else x

    def features(self, view: View, part: tuple[int, ...], pace: Pace = lambda done: None) -> list[Tensor]:
        def compute(component: Component) -> Tensor:
            front_end, x = FRONT_ENDS.create(component, view.rate), self._aligned(view)
            step, out = max(1, _CELLS_AT_ONCE // math.prod(x.shape[1:])), None
            for start in range(0, len(x), step):
                pace(start / len(x))
                rows = x[start : start + step]
                features = front_end(without_gaps(rows[:, list(part)] if part else rows))
                out = features.new_empty(len(x), features.shape[1]) if out is None else out
                out[start : start + step] = features
            assert out is not None
            return out

        return [self._cached(repr((view.alignment, c, part)), partial(compute, c)) for c in view.front_ends]

    def _aligned(self, view: View) -> Tensor:
        key = repr(view.alignment)
        return self._cached(key, partial(self._adapted, view.alignment, key, self.x)) if view.alignment else self.x

    def _adapted(self, component: Component, key: str, x: Tensor) -> Tensor:
        adapter = ADAPTERS.create(component)
        if self.groups is None:
            if key not in self.summaries:
                self.summaries[key] = adapter.summarise(x.float()).contiguous()
            return adapter.apply(x.float(), self.summaries[key])
        out = None
        for places in self.groups.argsort(stable=True).split(self.groups.unique(return_counts=True)[1].tolist()):
            rows = x[places].float()
            rows = adapter.apply(rows, adapter.summarise(rows))
            out = rows.new_empty(len(x), *rows.shape[1:]) if out is None else out
            out[places] = rows
        assert out is not None
        return out

    def _cached(self, key: str, compute: Callable[[], Tensor]) -> Tensor:
        with self._guard:
            lock = self._locks[key]
        with lock:
            value = self._cache.get(key)
            value = compute() if value is None else value
            with self._guard:
                self._cache.pop(key, None)
                self._cache[key] = value  # Last in the order of eviction.
                while sum(t.nbytes for t in self._cache.values()) > max(_CACHE_BYTES, self.x.nbytes):
                    del self._cache[next(iter(self._cache))]
        return value
