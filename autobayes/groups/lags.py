"""Inference along time: a style that follows the rows, and labels that last."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from autobayes.graphs.group_nodes import ConjugateNode, Support
from autobayes.groups.model import GroupModel
from autobayes.groups.rows import GivenLabels, padded
from autobayes.groups.saved import TimePlan
from autobayes.tasks.chain import Chain, Links
from autobayes.tensors.state import State

_ROWS_AN_UPDATE, _ROWS_AT_ONCE, _DRIFT_ROUNDS = 16, 4096, 3


def chain_of(model: GroupModel, settings: Tensor | Sequence[Sequence[float]]) -> Chain:
    assert model.prior.chain is not None
    return model.task.chain_type(model.prior.chain, torch.as_tensor(settings)[:, None])


class Filter:
    """A chain that is fed a recording piece by piece. Tensors are (recordings, time, ...)."""

    def __init__(self, model: GroupModel, setting: Sequence[float]) -> None:
        self.chain = chain_of(model, [setting])
        self.belief: Tensor | None = None
        self.age = torch.tensor(0)

    def __call__(self, p: Tensor, linked: Tensor) -> Tensor:
        links = Links.of(linked, age_before=self.age)
        beliefs = self.chain.filtered(p[None], links, self.belief)
        self.belief, self.age = beliefs[:, :, -1], links.age[:, -1:]
        return beliefs[0]


class Follower:
    """Online EM: each row is answered by the style that the earlier rows show, and then joins their sums."""

    def __init__(self, model: GroupModel, plan: TimePlan) -> None:
        self.task, self.memory, (self.node, self.prior) = model.task, plan.memory, _following(model, plan)
        self.filter = Filter(model, model.task.chain_type.candidates[0].tolist())
        self.statistics: State = {}
        self.posterior: State = {}
        self.waiting: list[tuple[Tensor, Tensor, Tensor]] = []

    def __call__(self, z: Tensor, p: Tensor, linked: Tensor) -> Tensor:
        if not self.posterior:
            self._absorb(z[:, :0], p[:, :0], p[:, :0])
        answers, logits, start = [], self.task.logits(p), 0
        while start < p.shape[1]:
            rows = slice(start, start := start + _ROWS_AN_UPDATE - self._rows_waiting)
            answers.append(
                self.task.calibration_type.unlink(self.node.update(self.posterior, z[:, rows], logits[:, rows]))
            )
            self.waiting.append((z[:, rows], logits[:, rows], self.filter(answers[-1], linked[:, rows])))
            if self._rows_waiting == _ROWS_AN_UPDATE:
                self._absorb(*(torch.cat(pieces, 1) for pieces in zip(*self.waiting, strict=True)))
        return torch.cat(answers, 1)

    @property
    def _rows_waiting(self) -> int:
        return sum(z.shape[1] for z, *_ in self.waiting)

    def _absorb(self, z: Tensor, logits: Tensor, beliefs: Tensor) -> None:
        weight = torch.ones_like(logits[..., :1])
        sums = self.node.statistics(Support(z, logits, self.task.head.expected(beliefs), weight, 0 * weight))
        self.statistics = {name: new + self.memory * self.statistics.get(name, 0) for name, new in sums.items()}
        self.posterior, self.waiting = self.node.posterior(self.prior, self.statistics), []


def under_drift(model: GroupModel, plan: TimePlan, z: Tensor, p: Tensor, labels: GivenLabels, share: float) -> Tensor:
    """A finished recording's (1, time, ...) rows, each answered by the style of the rows around it.

    `p` are the answers under a steady style, from which EM sets out. The new ones count for the `share`
    that the gate gave to adapting at all.
    """
    node, prior = _following(model, plan)
    task, answers = model.task, []
    for rows in torch.arange(p.shape[1]).tensor_split(math.ceil(p.shape[1] / _ROWS_AT_ONCE)):
        own_z, logits, own, *given = (
            padded(values[:, rows].split(_ROWS_AN_UPDATE, 1)) for values in (z, task.logits(p), p, *labels)
        )
        known, places = GivenLabels(*given), torch.arange(len(own))
        nearness = plan.memory ** (places[:, None] - places).abs()
        for _ in range(_DRIFT_ROUNDS):
            beliefs = known.over(task.head.expected(own))
            sums = node.statistics(Support(own_z, logits, beliefs, known.weight, known.given))
            local = {name: torch.tensordot(nearness, each, 1) for name, each in sums.items()}
            own = task.calibration_type.unlink(node.update(node.posterior(prior, local), own_z, logits))
        answers.append(own.flatten(0, 1)[: len(rows)])
    return p.lerp(torch.cat(answers)[None], share)


def _following(model: GroupModel, plan: TimePlan) -> tuple[ConjugateNode, State]:
    node = model.nodes[name := str(plan.style)]
    assert isinstance(node, ConjugateNode)
    return node, model.prior.nodes[name]
