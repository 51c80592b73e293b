"""Muon (Jordan et al. 2024): momentum whose every direction is given the same length."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from autobayes import Hyperparameters, Optimizer, Population, Range, Stepper, fast_precision
from autobayes.training.adam import AdamSteps

_MOMENTUM = 0.8
_ITERATIONS = 3
_QUINTIC = (3.4445, -4.7750, 2.0315)
_SHORTEST_SIDE = 16
_ADAM_RATE = 5e-3


class Muon(Optimizer):
    """Weight matrices and filters take orthogonalised steps. Vectors and thin matrices take AdamW's."""

    hyperparameters: ClassVar[Hyperparameters] = {
        "learning_rate": Range(5e-3, 6e-2, 3e-2, log=True),
        "weight_decay": Range(1e-2, 1.0, 0.05, log=True),
    }

    def build(self, parameters: Sequence[Tensor]) -> Stepper:
        return _Stepper(parameters, self.session.population, **self.options)


def orthogonalised(matrices: Tensor) -> Tensor:
    """Newton-Schulz iterations, which push each matrix's singular values towards 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    x = matrices / matrices.square().sum((1, 2), keepdim=True).sqrt().clamp(min=1e-12)
    a, b, c = _QUINTIC
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class _Stepper(AdamSteps):
    def __init__(
        self, parameters: Sequence[Tensor], population: Population, learning_rate: float, weight_decay: float
    ) -> None:
        def is_matrix(parameter: Tensor) -> bool:
            one = population.by_member(parameter)[0]
            return one.ndim > 1 and min(len(one), one[0].numel()) >= _SHORTEST_SIDE

        others = [parameter for parameter in parameters if not is_matrix(parameter)]
        super().__init__(others, _ADAM_RATE, weight_decay)
        self.population, self.rate = population, learning_rate
        self.momenta = {parameter: torch.zeros_like(parameter) for parameter in parameters if is_matrix(parameter)}

    def step(self, closure: Callable[[], Any]) -> None:
        super().step(closure)
        rate = self.rate * self.param_groups[0]["lr"] / _ADAM_RATE
        with torch.no_grad():
            for parameter, momentum in self.momenta.items():
                if parameter.grad is not None:
                    momentum.lerp_(parameter.grad, 1 - _MOMENTUM)
                    ahead = self.population.by_member(parameter.grad.lerp(momentum, _MOMENTUM)).flatten(2)
                    with fast_precision(ahead.device, enabled=ahead[0].numel() > 2**15):
                        step = orthogonalised(ahead).reshape(parameter.shape)
                    tallness = max(1, ahead.shape[1] / ahead.shape[2]) ** 0.5
                    parameter.mul_(1 - rate * self.decay).add_(step, alpha=-rate * tallness)
