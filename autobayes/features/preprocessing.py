"""What a model reads: the measurements after their front ends and any adaptation to their group."""

from functools import partial

import torch
from torch import Tensor

from autobayes.data.rows import InMemory, RowSource, Shapes
from autobayes.errors import InputError
from autobayes.features.cache import FeatureCache, Pace, unhurried
from autobayes.features.front_ends import ADAPTERS, FRONT_ENDS
from autobayes.plugin import Component
from autobayes.settings import Settings
from autobayes.tensors.moments import without_gaps
from autobayes.tensors.scratch import scratch_like
from autobayes.tensors.state import Saved


class GroupSummary(Saved, frozen=True):
    """All that one member keeps of a group's rows."""

    alignment: Tensor | None = None
    adapter: Tensor | None = None


NO_GROUP = GroupSummary()


class Preprocessing(Settings, frozen=True):
    alignment: Component | None = None
    front_ends: tuple[Component, ...] = ()
    adapter: Component | None = None
    rate: float | None = None
    parts: tuple[tuple[int, ...], ...] = ()
    """Channels that form a measurement node, and so pass through the front ends together."""
    gaps: tuple[int, ...] = ()
    """Columns of a table that each get a further column, which says whether the cell is missing."""

    @property
    def is_adaptive(self) -> bool:
        return self.alignment is not None or self.adapter is not None

    def condition(self, support: FeatureCache) -> GroupSummary:
        """From unlabelled rows of one group."""
        alignment = adapter = None
        if self.alignment:
            alignment = support.once(repr(self.alignment), partial(_summarised, self.alignment, support.x))
        if self.adapter:
            adapter = _summarised(self.adapter, self._unadapted(support, alignment))
        return GroupSummary(alignment=alignment, adapter=adapter)

    def apply(self, rows: FeatureCache, summary: GroupSummary = NO_GROUP, pace: Pace = unhurried) -> Tensor:
        """Each row on its own, by the summary of its group."""
        return _corrected(self.adapter, summary.adapter, self._unadapted(rows, summary.alignment, pace))

    def of_search(self, rows: FeatureCache, pace: Pace = unhurried) -> RowSource:
        """Rows of many groups, each conditioned on its own rows, as a new group will be."""
        if self.is_adaptive:
            return InMemory(rows.by_group(lambda group: self.apply(group, self.condition(group)), pace))
        return InMemory(self.apply(rows, pace=pace)) if self.front_ends or self.gaps else rows.source

    def shapes(self, raw: Shapes) -> Shapes:
        """Those that a model needs after these steps, found by passing made-up rows through them."""
        rows = FeatureCache(torch.randn(2, *raw.row, generator=torch.Generator().manual_seed(0)))
        summary = self.condition(rows)
        row, parts = self.apply(rows, summary).shape[1:], raw.parts
        if parts and self.front_ends:
            widths = [sum(f.shape[1] for f in self._features(rows, summary.alignment, part)) for part in parts]
            parts = tuple(tuple(places.tolist()) for places in torch.arange(sum(widths)).split(widths))
        return raw.model_copy(update={"row": tuple(row), "parts": parts})

    def require_plugins(self) -> None:
        for step in filter(None, (self.alignment, *self.front_ends, self.adapter)):
            (FRONT_ENDS if step in self.front_ends else ADAPTERS).get(step.name)

    def _unadapted(self, rows: FeatureCache, alignment: Tensor | None, pace: Pace = unhurried) -> Tensor:
        if self.gaps:
            return torch.cat([rows.x, 1 - rows.x[:, list(self.gaps)].isfinite().float()], 1)
        if not self.front_ends:
            return _corrected(self.alignment, alignment, rows.x)
        first, *rest = (f for part in self.parts or [()] for f in self._features(rows, alignment, part, pace))
        if not rest or torch.compiler.is_exporting():
            return torch.cat([first, *rest], 1) if rest else first
        width = sum(features.shape[1] for features in (first, *rest))
        return torch.cat([first, *rest], 1, out=scratch_like(first, (len(first), width)))

    def _features(
        self, rows: FeatureCache, alignment: Tensor | None, part: tuple[int, ...], pace: Pace = unhurried
    ) -> list[Tensor]:
        def step(component: Component, x: Tensor) -> Tensor:
            front_end, x = FRONT_ENDS.create(component, self.rate), _corrected(self.alignment, alignment, x)
            x = without_gaps(x[:, list(part)] if part else x)
            return front_end(x.cpu()).to(x.device) if x.is_mps else front_end(x)  # MPS has no double precision.

        cached = rows.of_group if self.alignment else rows.of_rows
        return [cached(self.key(c, part), partial(step, c), pace) for c in self.front_ends]

    def key(self, front_end: Component, part: tuple[int, ...] = ()) -> str:
        """Of its features in a cache."""
        return repr((self.alignment, front_end.name, sorted(front_end.options.items()), part))

    def __str__(self) -> str:
        names = [step.name for step in (self.alignment, *self.front_ends, self.adapter) if step]
        return " ".join(["missingness"] * bool(self.gaps) + names)


def _summarised(adapter: Component, x: Tensor) -> Tensor:
    return ADAPTERS.create(adapter).summarise(x.float()).contiguous()


def _corrected(adapter: Component | None, summary: Tensor | None, x: Tensor) -> Tensor:
    if adapter is None:
        return x
    if summary is None:
        raise InputError(f"This model lacks its group's summary for {adapter.name!r}. Adapt it again.")
    return ADAPTERS.create(adapter).apply(x.float(), summary)
