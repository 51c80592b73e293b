"""Adam without `torch.optim`'s classes, which import torch's compiler and so cost a search most of a second."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class AdamSteps:
    """torch's fused kernel, through its functional form."""

    def __init__(self, parameters: Iterable[Tensor], rate: float, decay: float = 0.0, memory: float = 0.99) -> None:
        self.param_groups: list[dict[str, Any]] = [{"lr": rate}]
        self.decay, self.memory = decay, memory
        self.states = [(p, torch.zeros_like(p), torch.zeros_like(p), p.new_zeros(())) for p in parameters]

    def step(self, closure: Callable[[], Any]) -> None:
        for parameter, *_ in self.states:
            parameter.grad = None
        closure()
        if used := [(p, p.grad, *state) for p, *state in self.states if p.grad is not None]:
            parameters, gradients, means, squares, counts = map(list, zip(*used, strict=True))
            with torch.no_grad():
                adamw(
                    parameters, gradients, means, squares, [], counts, fused=True, amsgrad=False, maximize=False,
                    beta1=0.9, beta2=self.memory, eps=1e-8, lr=self.param_groups[0]["lr"], weight_decay=self.decay,
                )  # fmt: skip
