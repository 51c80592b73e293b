"""How much each graph counts, judging by the rows that were given.

A graph that suits a whole recording can be ruinous on its first minutes. Skewed rows give themselves away, because the
row-wise predictions then vary little. So the skew and the share of missing classes are estimated first. The weights are
a softmax of a linear function of those, of the numbers of rows and of labels, and of how surprising the labels are.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from autobayes.groups.rows import GivenLabels
from autobayes.tasks.task import Task
from autobayes.tensors.state import Saved

FEWEST_ROWS = 5
"""Fewer unlabelled ones change nothing."""
REGIMES = TOO_FEW, UNLABELLED, FEW_LABELLED, LABELLED = range(4)
TERMS = 10
_MOST_SURPRISE = 2.0

SUPPORT_ROWS = 256
"""Episodes with a skew have no more, so no greater number may pass for a sign of a whole recording."""


class SupportFacts(NamedTuple):
    """Of several groups' supports, along the first axis."""

    signs: Tensor
    """Of a skew, in the rows and their predictions."""
    rows: Tensor
    labels: Tensor
    labelled_skew: Tensor
    surprise: Tensor
    """The root mean square of the row-wise errors on the labelled rows."""

    @classmethod
    def of(
        cls, task: Task, usual: Tensor, rowwise: Tensor, centred: Tensor, breadth: list[float], labels: GivenLabels
    ) -> "SupportFacts":
        """For one group, from each fold's (rows, columns) predictions, and those after removing the group's moments."""
        rows, known = rowwise.shape[1], labels.label[labels.given[..., 0] > 0]
        variety = np.mean([task.variety(fold) for fold in rowwise.numpy()], 0)
        apparent = skew_of(task.head.expected(rowwise.mean(0)), usual)
        decided = skew_of(task.head.embed(torch.as_tensor(task.point(centred.numpy()))).float(), usual)
        errors = (task.head.expected(rowwise.mean(0)) - labels.label) * labels.given
        surprise = min(_MOST_SURPRISE, float(errors.square().sum() / max(len(known), 1)) ** 0.5)
        facts = (
            [*variety.tolist(), 1, apparent, min(rows, SUPPORT_ROWS) ** -0.5, *breadth, decided],
            rows,
            len(known),
            skew_of(known, usual),
            surprise,
        )
        return cls(*(torch.tensor([fact], dtype=torch.float32) for fact in facts))

    @property
    def regime(self) -> Tensor:
        return torch.where(self.labels > 0, FEW_LABELLED, TOO_FEW) + (self.rows >= FEWEST_ROWS)

    def terms(self, skew_weights: Tensor) -> Tensor:
        """(groups, TERMS): four for a support without labels, and six for one with."""
        share, one = self.labels / self.rows, torch.ones_like(self.rows)
        skew, missing = (self.signs @ skew_weights).T
        skew, missing = skew.lerp(self.labelled_skew, share), 4 * (missing.clamp(0, 1) - 0.3)
        rows, labels = (count.clamp(1, SUPPORT_ROWS).log() / 1.5 - 2 for count in (self.rows, self.labels))
        without = torch.stack([one, skew, missing, rows], 1)
        with_labels = torch.stack([one, skew, labels, self.labelled_skew, 1 - share, 2 * self.surprise], 1)
        return torch.cat([without * (share == 0)[:, None], with_labels * (share > 0)[:, None]], 1)


def skew_of(labels: Tensor, usual: Tensor) -> float:
    """How far some embedded labels are from the usual ones: for classes, the log-odds of the total variation."""
    distance = 0.05 + 0.9 * min(1.0, float((labels.mean(0) - usual).abs().sum()) / 2) if len(labels) else 0.5
    return 1 + math.log(distance / (1 - distance))


def missing_of(labels: Tensor, usual: Tensor) -> float:
    """The usual share of the classes that do not occur among some embedded labels."""
    return float(usual[~labels.any(0)].sum())


class Gate(Saved, frozen=True):
    usual: Tensor
    """The mean embedded label of the training rows."""
    skew: Tensor
    """(signs, 2): from the signs to the skew, and to the share of missing classes."""
    slopes: Tensor
    """(TERMS, graphs)."""
    offsets: Tensor
    """(regimes, graphs), which are minus infinity for a graph that is barred."""
    negligible: float = 0.03
    """A graph with less than this share of the largest weight gets none, and so need not be inferred."""

    def weights(self, facts: SupportFacts) -> Tensor:
        """(groups, graphs)."""
        weights = (facts.terms(self.skew) @ self.slopes + self.offsets[facts.regime]).softmax(1)
        weights = weights * (weights >= self.negligible * weights.amax(1, keepdim=True))
        return weights / weights.sum(1, keepdim=True)
