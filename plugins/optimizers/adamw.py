"""Adam with decoupled weight decay."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from autobayes import Hyperparameters, Optimizer, Range, Stepper


class AdamW(Optimizer):
    priority = 1
    hyperparameters: ClassVar[Hyperparameters] = {
        "learning_rate": Range(1e-3, 4e-2, 1.5e-2, log=True),
        "weight_decay": Range(1e-2, 3.0, 0.05, log=True),
    }

    def build(self, parameters: Sequence[Tensor]) -> Stepper:
        return AdamSteps(parameters, self.options["learning_rate"], self.options["weight_decay"])


class AdamSteps:
    """torch's fused kernel, through its functional form."""

    def __init__(self, parameters: Sequence[Tensor], rate: float, decay: float) -> None:
        self.param_groups: list[dict[str, Any]] = [{"lr": rate}]
        self.decay = decay
        self.states = [(p, torch.zeros_like(p), torch.zeros_like(p), p.new_zeros(())) for p in parameters]

    def step(self, closure: Callable[[], Any]) -> None:
        closure()
        if used := [(p, p.grad, *state) for p, *state in self.states if p.grad is not None]:
            parameters, gradients, means, squares, counts = map(list, zip(*used, strict=True))
            with torch.no_grad():
                adamw(
                    parameters, gradients, means, squares, [], counts, fused=True, amsgrad=False, maximize=False,
                    beta1=0.9, beta2=0.99, eps=1e-8, lr=self.param_groups[0]["lr"], weight_decay=self.decay,
                )  # fmt: skip
