"""Look inside one fold's model, for whatever judges rows by more than the answer."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor

from autobayes.features.scalers import Scaler


class Tap(ABC):
    has_hidden_layer = False
    weight: Tensor
    bias: Tensor
    """Of the layer from the features to the logits, which is the identity if there is no hidden layer."""
    predict: Callable[[Tensor], Tensor]
    """From the logits to a prediction."""
    scaler: Scaler

    @abstractmethod
    def layers(self, x: Tensor) -> list[Tensor]:
        """The features, and then each earlier layer from the input on."""

    def input_layer(self, x: Tensor) -> Tensor:
        # A missing value is filled with the mean, which would make an empty row the most usual of all.
        missing = 1 - x.isfinite().flatten(1).float().mean(1, keepdim=True)
        return torch.cat([by_channel(self.scaler.standardised(x)), missing], 1)


def by_channel(x: Tensor) -> Tensor:
    """Each channel's mean and spread, or a vector as it is."""
    if x.ndim == 2:
        return x
    axes = tuple(range(2, x.ndim))
    mean = x.mean(axes)
    return torch.cat([mean, (x.square().mean(axes) - mean.square()).clamp(min=0).sqrt()], 1)
