"""Classes that last: a hidden Markov model whose evidence is a model's probabilities."""

from functools import cached_property

import torch
from torch import Tensor

from autobayes.tasks.chain import Chain

_DOUBT = 0.01
"""No row is surer than this allows, however certain its model."""
_UNSEEN = 0.1
"""The share of changes of class, and of starts, that may be unlike any in training."""


class MarkovChain(Chain):
    """Neighbouring rows err alike, so their evidence is tempered. A filter lags at each change, unless it is loosened.

    A setting is the power of the evidence, and the share of the steps that forget the class before.
    """

    candidates = torch.tensor([[0.5, 0], [1, 0], [0.2, 0], [0.06, 0], [0.02, 0], [0.007, 0], [1, 0.1], [1, 0.5]])

    @classmethod
    def fit(cls, labels: Tensor, linked: Tensor) -> Tensor:
        """The transitions, with two more rows: the classes that start a recording, and the usual mix."""
        usual, follows = (labels.sum(0) + 1) / (len(labels) + labels.shape[1]), linked[1:]
        counts = torch.cat([labels[:-1][follows].T @ labels[1:][follows], labels[~linked].sum(0)[None]])
        changes = counts.sum(1) - torch.cat([counts.diagonal(), torch.zeros(1)])
        counts += (_UNSEEN * changes + 1)[:, None] * usual
        return torch.cat([counts / counts.sum(1, keepdim=True), usual[None]])

    @cached_property
    def _start(self) -> Tensor:
        return self.prior[-2]

    @cached_property
    def _transitions(self) -> Tensor:
        return self.prior[:-2].lerp(self.prior[-1], self.settings[..., 1:])

    def evidence(self, p: Tensor) -> Tensor:
        evidence: Tensor = (p / self.prior[-1]).lerp(torch.ones(()), _DOUBT) ** self.settings[..., None, :1]
        return evidence

    def step(self, before: Tensor, p: Tensor, linked: Tensor) -> Tensor:
        belief = torch.where(linked, before @ self._transitions, self._start) * p
        return belief / belief.sum(-1, keepdim=True)

    def smoothed(self, p: Tensor, linked: Tensor) -> Tensor:
        """Each filtered belief is corrected by the smoothed one of the row after it."""
        *earlier, last = self.filtered(p, linked).unbind(2)
        beliefs = [last]
        for own, follows in zip(reversed(earlier), reversed(linked.unbind(1)), strict=False):
            correction = (beliefs[-1] / (own @ self._transitions)) @ self._transitions.mT
            beliefs.append(torch.where(follows, own * correction, own))
        smoothed = torch.stack(beliefs[::-1], 2)
        return smoothed / smoothed.sum(-1, keepdim=True)
