"""Detectors that read only what the networks answer."""

import torch
from torch import Tensor

from autobayes import Activations, Detector, State


def _entropy(p: Tensor) -> Tensor:
    entropy: Tensor = torch.special.entr(p).sum(-1)
    return entropy


class _OfClasses(Detector):
    tasks = ("classification",)


class MSP(_OfClasses):
    """Minus the largest softmax probability (Hendrycks and Gimpel 2017)."""

    def score(self, activations: Activations, state: State) -> Tensor:
        return -activations.logits.softmax(1).amax(1)


class Energy(_OfClasses):
    """Minus the log of the summed exponentials of the logits (Liu et al. 2020)."""

    def score(self, activations: Activations, state: State) -> Tensor:
        return -activations.logits.logsumexp(1)


class Entropy(_OfClasses):
    """The entropy of the mean prediction of the members and of any draws from their posteriors."""

    def score(self, activations: Activations, state: State) -> Tensor:
        return _entropy(activations.opinions.mean(1))


class Disagreement(_OfClasses):
    """That entropy less the members' own: the mutual information between the label and the member."""

    def score(self, activations: Activations, state: State) -> Tensor:
        opinions = activations.opinions
        return _entropy(opinions.mean(1)) - _entropy(opinions).mean(1)
