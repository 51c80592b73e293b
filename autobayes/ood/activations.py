"""What a model computes on the way to its answer."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from autobayes.tasks.classification.probabilities import ClassHead


@dataclass(frozen=True)
class Activations:
    """Some rows inside one model. Every tensor but the last layer's has the rows first."""

    features: Tensor
    """What the last layer reads or, in a model with no hidden layer, the logits."""
    weight: Tensor
    bias: Tensor
    earlier: tuple[Tensor, ...] = ()
    """The input and each layer before `features`. A channel is summarised by its mean and spread."""
    others: Callable[[], Tensor] | None = None
    """Computes (rows, models, columns) predictions from the rest of the ensemble. None for training rows."""
    doubt_of: Callable[[Tensor], Tensor] = ClassHead.doubt

    @property
    def logits(self) -> Tensor:
        """For a label that is no class, the parameters of its node."""
        return torch.addmm(self.bias, self.features, self.weight.T)

    @property
    def doubt(self) -> Tensor:
        """How unsure the model is of each row, or zeros where the task has no such sign."""
        return self.doubt_of(self.logits)

    @property
    def opinions(self) -> Tensor:
        """(rows, networks, classes) probabilities, with this network's first."""
        own = self.logits.softmax(1)[:, None]
        return own if self.others is None else torch.cat([own, self.others()], 1)
