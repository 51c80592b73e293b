"""The feature map that makes the linear learner a kernel machine."""

import math
from typing import Any, ClassVar

import torch
from torch import Tensor

from autobayes import Choice, FixedEncoder, Hyperparameters, Range

_SPREAD_OF_WAVE = 48**-0.5


class Kernel(FixedEncoder):
    """Random Fourier features of a Gaussian kernel (Rahimi and Recht 2007). No training row is kept.

    A triangle wave stands in for the cosine: it has 98.6% of its power at that frequency, and is far cheaper.
    With `linear`, the inputs are passed on too, so that among many the random features need only supply the bends.
    """

    modalities = ("table",)
    hyperparameters: ClassVar[Hyperparameters] = {
        "frequency": Range(0.25, 2.5, 0.6, log=True),
        "features": Choice(512),
        "linear": Choice(False, True),
    }
    directions: Tensor
    phases: Tensor

    def __init__(self, shape: tuple[int, ...], n_classes: int, **options: Any) -> None:
        super().__init__(shape, n_classes, **options)
        (inputs,), features = shape, self.options["features"]
        self.width = features + inputs * self.options["linear"]
        self.gain = self.options["frequency"] * (features / inputs) ** 0.5 * _SPREAD_OF_WAVE
        turns = self.options["frequency"] / inputs**0.5 / (2 * math.pi)
        self.register_buffer("directions", turns * torch.randn(inputs, features))
        self.register_buffer("phases", torch.rand(features))

    def forward(self, x: Tensor) -> Tensor:
        turns = torch.addmm(self.phases, x, self.directions)
        waves = turns.sub_(turns.round()).abs_()
        return torch.cat([waves, self.gain * x], 1) if self.options["linear"] else waves
