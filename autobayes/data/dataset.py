"""The one form in which the engine sees data."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autobayes.data.schema import Schema
from autobayes.data.targets import Nuisance
from autobayes.plugin import Value


@dataclass(frozen=True)
class Dataset:
    x: NDArray[Any]
    y: NDArray[np.int64]
    """Each row's place in `classes`, or UNKNOWN."""
    label: str
    classes: tuple[Value, ...]
    nuisances: tuple[Nuisance, ...]
    schema: Schema
    parts: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """Each measurement node's places along the second axis of `x`. Empty when X is one node."""
    notes: tuple[str, ...] = ()

    def take(self, rows: NDArray[np.int64]) -> "Dataset":
        nuisances = tuple(replace(nuisance, codes=nuisance.codes[rows]) for nuisance in self.nuisances)
        return replace(self, x=self.x[rows], y=self.y[rows], nuisances=nuisances)

    def fingerprint(self) -> dict[str, Any]:
        """What a search must find unchanged in order to resume."""
        return {
            "label": self.label,
            "nuisances": [f"{nuisance.name}:{nuisance.node_type}" for nuisance in self.nuisances],
            "measurements": {name: list(places) for name, places in self.parts.items()},
            "data": self.checksum((self.classes, list(self.schema.places), self.schema.rate)),
        }

    def checksum(self, description: object) -> str:
        digest = hashlib.sha256(repr(description).encode())
        for array in (self.x, self.y, *(nuisance.codes for nuisance in self.nuisances)):
            digest.update(np.ascontiguousarray(array).data)
        return f"{len(self.y)} rows with checksum {digest.hexdigest()[:16]}"
