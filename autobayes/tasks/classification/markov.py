"""Classes that last: a hidden Markov model whose evidence is a model's probabilities."""

from functools import cached_property

import torch
from torch import Tensor

from autobayes.tasks.chain import Chain, Links

_DOUBT = 0.01
"""No row is surer than this allows, however certain its model."""
_UNSEEN = 0.1
"""The share of changes of class that may be unlike any in training."""


class MarkovChain(Chain):
    """Neighbouring rows err alike, so their evidence is tempered. A filter lags at each change, unless it is loosened.

    A setting is the power of the evidence, and the share of the steps that forget the class before.
    """

    candidates = torch.tensor([[0.5, 0], [1, 0], [0.2, 0], [0.06, 0], [0.02, 0], [0.007, 0], [1, 0.1], [1, 0.5]])

    @classmethod
    def fit(cls, labels: Tensor, linked: Tensor) -> Tensor:
        """The transitions, with the usual mix as one more row."""
        usual, follows = (labels.sum(0) + 1) / (len(labels) + labels.shape[1]), linked[1:]
        counts = labels[:-1][follows].T @ labels[1:][follows]
        counts += (_UNSEEN * (counts.sum(1) - counts.diagonal()) + 1)[:, None] * usual
        return torch.cat([counts / counts.sum(1, keepdim=True), usual[None]])

    @cached_property
    def _usual(self) -> Tensor:
        return self.prior[-1]

    @cached_property
    def _transitions(self) -> Tensor:
        return self.prior[:-1].lerp(self._usual, self.settings[..., 1:])

    def evidence(self, p: Tensor, links: Links) -> Tensor:
        """The first rows after a gap have few neighbours to share their errors, and a given label has no error."""
        power = self.settings[..., None, :1].maximum(links.given.maximum(1 / (1 + links.age)))
        evidence: Tensor = (p / self._usual).lerp(torch.ones(()), _DOUBT * (1 - links.given)) ** power
        return evidence

    def step(self, before: Tensor, p: Tensor, linked: Tensor) -> Tensor:
        belief = torch.where(linked, before @ self._transitions, self._usual) * p
        return belief / belief.sum(-1, keepdim=True)

    def smoothed(self, p: Tensor, links: Links) -> Tensor:
        """Each filtered belief is corrected by the smoothed one of the row after it."""
        *earlier, last = self.filtered(p, links).unbind(2)
        beliefs = [last]
        for own, follows in zip(reversed(earlier), reversed(links.linked.unbind(1)), strict=False):
            correction = (beliefs[-1] / (own @ self._transitions)) @ self._transitions.mT
            beliefs.append(torch.where(follows, own * correction, own))
        smoothed = torch.stack(beliefs[::-1], 2)
        return smoothed / smoothed.sum(-1, keepdim=True)
