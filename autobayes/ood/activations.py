"""What a model computes on the way to its answer."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from autobayes.learners.models import FoldModels
from autobayes.tasks.classification.probabilities import ClassHead, probabilities_of
from autobayes.tasks.task import Task

_CELLS_AT_ONCE = 2**17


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
    predict: Callable[[Tensor], Tensor] = probabilities_of
    doubt_of: Callable[[Tensor], Tensor] = ClassHead.doubt
    """Both of the logits. A search gives the task's, and activations that are made by hand are of classes."""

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
        """(rows, models, columns) predictions, such as class probabilities, with this model's first."""
        own = self.predict(self.logits)[:, None]
        return own if self.others is None else torch.cat([own, self.others()], 1)


class ActivationReader:
    """Reads the activations of one fold's model."""

    def __init__(self, models: FoldModels, fold: int, task: Task) -> None:
        self.tap = tap = models.tap(fold, task)
        self.last_layer = Activations(
            torch.empty(0), tap.weight, tap.bias, predict=tap.predict, doubt_of=task.head.doubt
        )

    @torch.no_grad()
    def __call__(self, x: Tensor) -> Activations:
        pieces = [self.tap.layers(rows) for rows in x.split(max(32, _CELLS_AT_ONCE // math.prod(x.shape[1:])))]
        features, *earlier = (torch.cat(layer) for layer in zip(*pieces, strict=True))
        return replace(self.last_layer, features=features, earlier=tuple(earlier))
