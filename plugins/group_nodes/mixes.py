"""How common each label is in a group."""

import torch
from torch import Tensor

from autobayes import GroupNode, State, Support, TrainingGroups, means_by

_LOOSEST, _FIRMEST = 10.0, 1000.0
"""The Dirichlet prior's concentration, in rows."""
_BALANCE, _BALANCING_ROUNDS, _USUAL_ROWS = 0.8, 4, 5.0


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
    """A group's own level of a number: a random intercept, from the errors on its labelled rows."""

    tasks = ("regression",)
    child = "Y"
    finding = "each have their own baseline"
    needs_labels = True

    def fit(self, rows: TrainingGroups) -> State:
        """The intraclass correlation of the errors, as their mean product over pairs of one group's rows."""
        errors, sizes = (rows.label - rows.prediction[:, :1])[:, 0], rows.group.bincount()
        sums, squares = (rows.group.bincount(values) for values in (errors, errors.square()))
        shared = ((sums.square() - squares) / (sizes * (sizes - 1)))[sizes > 1].mean()
        return {"correlation": (shared / (squares / sizes)[sizes > 1].mean()).nan_to_num().clamp(0, 0.99).float()}

    def condition(self, prior: State, support: Support) -> State:
        count = support.given.sum(1, keepdim=True)
        errors = support.given.mT @ (support.label - support.logits[..., :1])
        slope = prior["correlation"] / (1 + (count - 1) * prior["correlation"])
        return {"shift": slope * errors, "narrowing": (1 - count * slope * prior["correlation"]).sqrt()}

    def update(self, posterior: State, z: Tensor, logits: Tensor) -> Tensor:
        return logits[..., :1] + posterior["shift"] + (logits - logits[..., :1]) * posterior["narrowing"]
