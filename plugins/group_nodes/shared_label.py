"""One label for all the rows of a group."""

import torch
from torch import Tensor

from autobayes import GroupNode, State, Support, TrainingGroups

_SHARPNESS = (3.0, 8.0, 100.0)
"""Of the attention. The last takes the maximum."""
_MUST_WIN_BY = 1.0
"""Standard errors, across groups."""


class SharedLabel(GroupNode):
    """Pools the rows' answers by their mean or, where that is clearly better, by attention.

    Attention goes to the surest rows or, with two classes or a number, to those at one end: one abnormal beat may
    decide a diagnosis.
    """

    on_request = True
    child = "Y"
    finding = "each have one label"

    def fit(self, rows: TrainingGroups) -> State:
        ends = [(0, 1), (0, -1)] * (self.task.size <= 2)
        kinds = torch.tensor([(1, 0)] * (self.task.size > 1) + ends, dtype=torch.float32)
        candidates = torch.cat([torch.zeros(1, 2), *(sharpness * kinds for sharpness in _SHARPNESS)])
        sizes = rows.group.bincount().tolist()
        errors = torch.stack(
            [
                (self.task.head.expected(_pooled(candidates, p[None], torch.ones(1, len(p), 1))[:, 0]) - labels[0])
                for p, labels in zip(rows.prediction.split(sizes), rows.label.split(sizes), strict=True)
            ]
        )
        wins = (losses := errors.square().sum(2))[:, :1] - losses
        sure_wins = wins.mean(0) - _MUST_WIN_BY * wins.std(0, correction=0) / max(len(wins) - 1, 1e-9) ** 0.5
        return {"attention": candidates[sure_wins.argmax(), None]}

    def condition(self, prior: State, support: Support) -> State:
        pooled = _pooled(prior["attention"], self.task.calibration_type.unlink(support.logits), support.weight)
        count = support.given.sum(1, keepdim=True)
        known = support.given.mT @ support.label / count.clamp(min=1)
        return {"logits": self.task.logits(torch.where(count > 0, known, pooled))}

    def update(self, posterior: State, z: Tensor, logits: Tensor) -> Tensor:
        return posterior["logits"].expand_as(logits)


def _pooled(attention: Tensor, p: Tensor, weight: Tensor) -> Tensor:
    """(groups, 1, columns). Either `attention` or `p` may have one entry in place of one for each group."""
    scores = torch.stack([p.amax(2), p[..., 0]], 2) @ attention[..., None]
    return (scores + weight.log()).softmax(1).mT @ p
