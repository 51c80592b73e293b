"""Adam with decoupled weight decay."""

from collections.abc import Sequence
from typing import ClassVar

from torch import Tensor

from autobayes import Hyperparameters, Optimizer, Range, Stepper
from autobayes.training.adam import AdamSteps


class AdamW(Optimizer):
    priority = 1
    hyperparameters: ClassVar[Hyperparameters] = {
        "learning_rate": Range(1e-3, 4e-2, 1.5e-2, log=True),
        "weight_decay": Range(1e-2, 3.0, 0.05, log=True),
    }

    def build(self, parameters: Sequence[Tensor]) -> Stepper:
        return AdamSteps(parameters, self.options["learning_rate"], self.options["weight_decay"])
