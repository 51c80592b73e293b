"""How common each label is in a group."""

import torch
from torch import Tensor

from autobayes import GroupNode, State, Support, TrainingGroups, means_by

_LOOSEST, _FIRMEST = 10.0, 1000.0
"""The Dirichlet prior's concentration, in rows."""
_BALANCE, _BALANCING_ROUNDS, _USUAL_ROWS = 0.8, 4, 5.0
_FIRST_ROWS = 5


class Mix(GroupNode):
    """A Dirichlet class mix. Only unlabelled rows count, since rows to label are often chosen by their class."""

    tasks = ("classification",)
    child = "Y"
    finding = "differ in how common each class is"
    is_class_mix = True

    def fit(self, rows: TrainingGroups) -> State:
        mixes, usual = (
            means_by(rows.label, rows.group)[0],
            (rows.label.sum(0) + 1) / (len(rows.label) + rows.label.shape[1]),
        )
        spread = (mixes - usual).square().sum(1).mean() / (usual * (1 - usual)).sum()
        return {"usual": usual, "concentration": (1 / spread).clamp(_LOOSEST, _FIRMEST)}

    def condition(self, prior: State, support: Support) -> State:
        return {"shift": _log_ratio(support.label, support, prior["usual"], prior["concentration"])}

    def update(self, posterior: State, z: Tensor, logits: Tensor) -> Tensor:
        return logits + posterior["shift"]


class UsualMix(Mix):
    """A mix that is known to be the usual one, towards which the answers for the support are pulled."""

    on_request = True

    def condition(self, prior: State, support: Support) -> State:
        shift = torch.zeros_like(support.logits[:, :1])
        for _ in range(_BALANCING_ROUNDS):
            beliefs = (support.logits + shift).softmax(2)
            shift = _BALANCE * (shift - _log_ratio(beliefs, support, prior["usual"], _USUAL_ROWS))
        return {"shift": shift}


def _log_ratio(beliefs: Tensor, support: Support, usual: Tensor, concentration: Tensor | float) -> Tensor:
    counts = (support.weight - support.given).mT @ beliefs + concentration * usual
    return (counts / counts.sum(2, keepdim=True) / usual).log()


class Baseline(GroupNode):
    """A group's own level of a number, from the errors on its labelled rows.

    Those are usually its first rows, which share more than the level. So the level is regressed on such rows.
    """

    tasks = ("regression",)
    child = "Y"
    finding = "each have their own baseline"
    needs_labels = True

    def fit(self, rows: TrainingGroups) -> State:
        errors = (rows.label - rows.prediction[:, :1])[:, 0]
        shared, lasting = [], []
        for own in errors.split(rows.group.bincount().tolist()):
            if len(own) > 2:
                first, later = own.tensor_split([min(_FIRST_ROWS, len(own) - 1)])
                shared.append((first.sum().square() - first.square().sum()) / (len(first) * (len(first) - 1)))
                lasting.append(first.mean() * later.mean())
        total = errors.square().mean().clamp(min=1e-12)
        among, across = (
            (torch.tensor(pairs).mean() / total).nan_to_num().clamp(0, 0.99) for pairs in (shared, lasting)
        )
        return {"among": among.maximum(across), "across": across}

    def condition(self, prior: State, support: Support) -> State:
        count = support.given.sum(1, keepdim=True)
        errors = support.given.mT @ (support.label - support.logits[..., :1])
        slope = prior["across"] / (1 + (count - 1) * prior["among"])
        return {"shift": slope * errors, "narrowing": (1 - count * slope * prior["across"]).sqrt()}

    def update(self, posterior: State, z: Tensor, logits: Tensor) -> Tensor:
        return logits[..., :1] + posterior["shift"] + (logits - logits[..., :1]) * posterior["narrowing"]
