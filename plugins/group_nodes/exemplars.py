"""A style of no fixed form, for classes that are not single clusters."""

import torch
from torch import Tensor

from autobayes import GroupNode, State, Support, TrainingGroups

_SHARPNESS, _FLOOR, _ENSEMBLE_POWER = 4, 1e-3, 0.7


class Exemplars(GroupNode):
    """A row resembles the group's labelled rows of its class. Distances count against that of the nearest."""

    priority = 1
    tasks = ("classification",)
    child = "X"
    finding = "each have their own way of showing each class"
    extends = "style"
    needs_labels = True

    def fit(self, rows: TrainingGroups) -> State:
        return {}

    def condition(self, prior: State, support: Support) -> State:
        most = max(1, int(support.given.sum(1).max()))
        given, z, labels = (
            values.take_along_dim(support.given.argsort(dim=1, descending=True, stable=True)[:, :most], 1)
            for values in (support.given, support.z, support.label * support.given)
        )
        counts = labels.sum(1, keepdim=True)
        return {
            "exemplars": z.mT,
            "norms": torch.where(given > 0, z.square().sum(2, keepdim=True), 1e12).mT,
            "votes": labels / counts.clamp(min=1).sqrt(),
            "floor": torch.where(counts > 0, _FLOOR, 0.3),  # A class with no exemplar is not ruled out.
        }

    def update(self, posterior: State, z: Tensor, logits: Tensor) -> Tensor:
        distances = (z.square().sum(2, keepdim=True) - 2 * z @ posterior["exemplars"] + posterior["norms"]).clamp(min=1)
        nearness = (distances.amin(2, keepdim=True) / distances) ** _SHARPNESS
        return _ENSEMBLE_POWER * logits + (nearness @ posterior["votes"] + posterior["floor"]).log()
