"""Adam with decoupled weight decay."""

from collections.abc import Sequence
from typing import ClassVar

import torch

from autobayes import Hyperparameters, Optimizer, Range


class AdamW(Optimizer):
    priority = 1
    hyperparameters: ClassVar[Hyperparameters] = {
        "learning_rate": Range(5e-4, 3e-2, 5e-3, log=True),
        "weight_decay": Range(1e-3, 3.0, 0.05, log=True),
    }

    def build(self, parameters: Sequence[torch.Tensor]) -> torch.optim.Optimizer:
        rate, decay = self.options["learning_rate"], self.options["weight_decay"]
        return torch.optim.AdamW(parameters, rate, betas=(0.9, 0.99), weight_decay=decay, fused=True)
