"""What a network reads: the measurements after their front ends and any adaptation."""

import json
import math
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor

from autobayes.errors import InputError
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

    @property
    def adapter_key(self) -> str:
        """The name under which a group's summary is saved. A setting that is left at its default has no part in it."""
        return json.dumps(self.model_dump(mode="json", exclude_defaults=True), sort_keys=True)

    @property
    def alignment_key(self) -> str:
        return View(alignment=self.alignment).adapter_key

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

    def __init__(self, x: Tensor, groups: Tensor | None = None, summaries: Mapping[str, Tensor] | None = None) -> None:
        """With `groups`, each is adapted by its own rows. Without, the rows are all one group.

        That group's `summaries` are computed from these rows, unless they are given. Then none ever is.
        """
        self.x, self.groups = x, groups
        self.summaries, self._is_given = dict(summaries or {}), summaries is not None
        self._cache: dict[str, Tensor] = {}
        self._guard = threading.Lock()
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def __call__(self, view: View, pace: Pace = lambda done: None) -> Tensor:
        if not view.front_ends:
            return self._by_group(self.x, partial(self._adapted_raw, view), pace) if view.is_adaptive else self.x
        x = torch.cat([f for part in view.parts or [()] for f in self.features(view, part, pace)], 1)
        return self._by_group(x, partial(self._adapted, view.adapter, view.adapter_key)) if view.adapter else x

    def features(self, view: View, part: tuple[int, ...], pace: Pace = lambda done: None) -> list[Tensor]:
        def compute(component: Component) -> Tensor:
            front_end = FRONT_ENDS.create(component, view.rate)

            def step(x: Tensor) -> Tensor:
                x = without_gaps(x[:, list(part)] if part else x)
                return front_end(x.cpu()).to(x.device) if x.is_mps else front_end(x)  # MPS has no double precision.

            def of(rows: Tensor, pace: Pace = lambda done: None) -> Tensor:
                return _in_chunks(rows, step, pace)

            if view.alignment is None:
                return of(self.x, pace)
            return self._by_group(self.x, lambda rows: of(self._aligned(view, rows)), pace)

        return [self._cached(repr((view.alignment, c, part)), partial(compute, c)) for c in view.front_ends]

    def _by_group(self, x: Tensor, step: Callable[[Tensor], Tensor], pace: Pace = lambda done: None) -> Tensor:
        if self.groups is None:
            return step(x)
        groups = self.groups.argsort(stable=True).split(self.groups.unique(return_counts=True)[1].tolist())
        return _gathered(x, groups, step, pace)

    def _aligned(self, view: View, rows: Tensor) -> Tensor:
        return self._adapted(view.alignment, view.alignment_key, rows)

    def _adapted_raw(self, view: View, rows: Tensor) -> Tensor:
        return self._adapted(view.adapter, view.adapter_key, self._aligned(view, rows))

    def _adapted(self, component: Component | None, key: str, rows: Tensor) -> Tensor:
        """One group's rows, corrected."""
        if component is None:
            return rows
        adapter, rows = ADAPTERS.create(component), rows.float()
        summaries = self.summaries if self.groups is None else {}
        if key not in summaries:
            if self._is_given:
                raise InputError(f"This model lacks its group's summary for {component.name!r}. Adapt it again.")
            summaries[key] = adapter.summarise(rows).contiguous()
        return adapter.apply(rows, summaries[key])

    def _cached(self, key: str, compute: Callable[[], Tensor]) -> Tensor:
        if torch.compiler.is_exporting():
            return self._cache[key] if key in self._cache else self._cache.setdefault(key, compute())
        with self._guard:
            lock = self._locks[key]
        with lock:
            value = self._cache.get(key)
            value = compute() if value is None else value
            with self._guard:
                self._cache.pop(key, None)
                self._cache[key] = value  # Last in the order of eviction.
                while sum(t.nbytes for t in self._cache.values()) > max(_CACHE_BYTES, self.x.nbytes // 2):
                    del self._cache[next(iter(self._cache))]
        return value


def _in_chunks(x: Tensor, step: Callable[[Tensor], Tensor], pace: Pace) -> Tensor:
    size = max(1, _CELLS_AT_ONCE // math.prod(x.shape[1:]))
    if torch.compiler.is_exporting() or len(x) <= size:
        pace(0)
        return step(x)
    return _gathered(x, torch.arange(len(x)).split(size), step, pace)


def _gathered(x: Tensor, pieces: Sequence[Tensor], step: Callable[[Tensor], Tensor], pace: Pace) -> Tensor:
    """`step` of each piece of the rows, put back in their order."""
    out = None
    for i, places in enumerate(pieces):
        pace(i / len(pieces))
        result = step(x[places])
        out = result.new_empty(len(x), *result.shape[1:]) if out is None else out
        out[places] = result
    assert out is not None
    return out
