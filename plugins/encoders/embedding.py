"""Numeric embeddings, with which dense layers can follow a column's bends and steps."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from autobayes import Choice, Encoder, Hyperparameters, Range, Value

_MOST_FEATURES = 1024


class Embedding(Encoder):
    """Each column beside waves of it, whose frequencies are learned (Gorishniy et al. 2022).

    As in RealMLP (Holzmüller et al. 2024), each column also has a learned weight. Replicas make the ensemble.
    """

    modalities = ("table",)
    hyperparameters: ClassVar[Hyperparameters] = {"waves": Choice(4, 8), "frequency": Range(0.3, 4.0, 1.0, log=True)}
    prefers: ClassVar[Mapping[str, Value]] = {"depth": 2, "smoothing": 0.1, "optimizer.adamw.learning_rate": 0.006}

    def __init__(self, shape: tuple[int, ...], **options: Any) -> None:
        super().__init__(shape, **options)
        (columns,) = shape
        waves = max(1, min(self.options["waves"], _MOST_FEATURES // columns))
        self.gain = nn.Parameter(torch.zeros(columns))
        self.frequencies = nn.Parameter(self.options["frequency"] * torch.randn(waves, columns))
        self.phases = nn.Parameter(2 * math.pi * torch.rand(waves, columns))
        self.width = (1 + waves) * columns

    def forward(self, x: Tensor) -> Tensor:
        waves = (x[:, None] * self.frequencies + self.phases).cos() * (2 / len(self.phases)) ** 0.5
        return (torch.cat([x[:, None], waves], 1) * self.gain.exp()).flatten(1)
