"""Before any training: how many rows the budget allows, and whether images go through a backbone.

Both depend on the machine's speed, so a run records them, and a resumed search keeps to them.
"""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autobayes.data.dataset import Dataset
from autobayes.data.images import ImageFiles
from autobayes.data.lazy import LazyArray, Mapped
from autobayes.data.splits import sampled
from autobayes.search.embedding import Offer, chosen_backbone
from autobayes.search.settings import SearchSettings
from autobayes.store.folder import RunFolder
from autobayes.tensors.hardware import cpu_workers

_CELLS_A_SECOND = {"signal": 1e6, "image": 4e6}
"""That one worker's trials can make use of, for each second of the budget."""
_ROWS_A_SECOND, _ALWAYS_CELLS = 2000, 2**25
_READING_SHARE, _TIMED_ROWS, _FEWEST_ROWS = 0.25, 64, 200
_SIDE_FROM_SCRATCH = 128


@dataclass(frozen=True)
class Intake:
    settings: SearchSettings
    earlier: Mapping[str, Any]
    """The identity of the search that is resumed."""
    started: float

    @classmethod
    def of(cls, settings: SearchSettings, folder: RunFolder, started: float) -> "Intake":
        return cls(settings, folder.identity() if folder.manifest.exists() else {}, started)

    def __call__(self, data: Dataset) -> Dataset:
        offer = chosen_backbone(data, self.settings, self.earlier, self.started + self.settings.budget)
        data = _for(data, offer)
        most = self.earlier.get("most rows") if self.earlier else min(offer.rows, self._affordable(data))
        if most is None or most >= len(data.y):
            return data
        labelled, rng = np.flatnonzero(data.labelled), np.random.default_rng(self.settings.seed)
        of_each_class = labelled[np.unique(data.strata[labelled], return_index=True)[1]]
        rows = sampled(data, labelled, min(int(most), len(labelled)), rng)
        rest = rng.permutation(np.flatnonzero(~data.labelled))[: int(most) - len(rows)]
        rows = np.union1d(np.r_[rows, rest], of_each_class)
        note = (
            f"The budget allows {len(rows):,} of the {len(data.y):,} rows, which are drawn at random. "
            "To use more, search into a new folder with a larger --budget."
        )
        return replace(data.take(rows), notes=(*data.notes, note), most_rows=int(most))

    def _affordable(self, data: Dataset) -> float:
        """Rows that are in memory already cost nothing to read."""
        x, budget = data.x, self.settings.budget
        if not isinstance(x, LazyArray) or (x.size <= _ALWAYS_CELLS and len(x) <= 10 * _ROWS_A_SECOND):
            return math.inf
        cells = max(_ALWAYS_CELLS, _CELLS_A_SECOND[data.schema.modality] * cpu_workers() * budget)
        start, middle = time.monotonic(), len(x) // 2
        speed = len(x[middle : middle + _TIMED_ROWS]) / (time.monotonic() - start)
        usable = math.inf if data.backbone else cells * len(x) / x.size
        return max(_FEWEST_ROWS, min(usable, _ROWS_A_SECOND * max(budget, 10), _READING_SHARE * budget * speed))


def _for(data: Dataset, offer: Offer) -> Dataset:
    """Without a backbone, image files are decoded no larger than a network can learn from scratch."""
    data = replace(data, backbone=offer.embedding, notes=(*data.notes, *offer.notes))
    if offer.embedding or not (isinstance(data.x, Mapped) and isinstance(data.x.base, ImageFiles)):
        return data
    files = data.x.base.within(_SIDE_FROM_SCRATCH)
    schema = data.schema.updated(given_shape=files.row)
    return replace(data, x=schema.encode_lazily(files), schema=schema)
