"""Inference along time: a style that follows the rows, and labels that last."""

from collections.abc import Sequence

import torch
from torch import Tensor

from autobayes.graphs.group_nodes import ConjugateNode, Support
from autobayes.groups.model import GroupModel
from autobayes.groups.rows import padded
from autobayes.groups.saved import TimePlan
from autobayes.tasks.chain import Chain
from autobayes.tensors.state import State

_ROWS_AN_UPDATE = 16


def chain_of(model: GroupModel, settings: Tensor | Sequence[Sequence[float]]) -> Chain:
    assert model.prior.chain is not None
    return model.task.chain_type(model.prior.chain, torch.as_tensor(settings)[:, None])


class Filter:
    """A chain that is fed a recording piece by piece. Tensors are (recordings, time, ...)."""

    def __init__(self, model: GroupModel, setting: Sequence[float]) -> None:
        self.chain = chain_of(model, [setting])
        self.belief: Tensor | None = None

    def __call__(self, p: Tensor, linked: Tensor) -> Tensor:
        beliefs = self.chain.filtered(p[None], linked, self.belief)
        self.belief = beliefs[:, :, -1]
        return beliefs[0]


class Follower:
    """Online EM: each row is answered by the style that the earlier rows show, and then joins their sums."""

    def __init__(self, model: GroupModel, plan: TimePlan) -> None:
        node = model.nodes[name := str(plan.style)]
        assert isinstance(node, ConjugateNode)
        self.task, self.node, self.prior, self.memory = model.task, node, model.prior.nodes[name], plan.memory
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


def followed_both_ways(
    model: GroupModel, plan: TimePlan, z: Sequence[Tensor], p: Sequence[Tensor], linked: Sequence[Tensor]
) -> Tensor:
    """Finished recordings, each (1, time, ...), under a style that is followed forwards and also backwards."""
    inputs = (
        padded([*forward, *(each.flip(1) for each in backward)])
        for forward, backward in ((z, z), (p, p), (linked, [links.roll(-1, 1) for links in linked]))
    )
    forward, backward = Follower(model, plan)(*inputs).chunk(2)
    return (forward + padded([own[None, : one.shape[1]].flip(1) for own, one in zip(backward, p, strict=True)])) / 2
