"""Improved variational online Newton (Shen et al. 2024)."""

from typing import ClassVar

import torch
from torch import Tensor

from autobayes import Choice, Hyperparameters, Range

from .variational import Closure, Variational

_MOMENTUM = 0.9


class IVON(Variational):
    """It estimates the Hessian from the weights' noise, so it needs no per-example gradients. With decay d:

    w = mean + noise * sqrt(v), where v = 1 / (N * (h + d))
    e = g * (w - mean) / v
    h = beta * h + (1 - beta) * e + (1 - beta)^2 * (h - e)^2 / (2 * (h + d))
    mean -= rate * (h0 + d) * (debiased momentum + d * mean) / (h + d)
    """

    hyperparameters: ClassVar[Hyperparameters] = {
        "learning_rate": Range(0.03, 1.0, 0.3, log=True),
        "weight_decay": Range(1e-4, 1e-2, 1e-3, log=True),
        "first_hessian": Range(0.03, 1.0, 0.3, log=True),
        "data_factor": Range(1.0, 30.0, 5.0, log=True),
        "fewest_rows": Choice(200_000),
        "beta": Choice(0.9999),
    }

    def begin(self) -> None:
        self.hessian = torch.full_like(self.mean, self.options["first_hessian"])
        self.steps = 0

    def spread(self) -> Tensor:
        return self.hessian.add(self.options["weight_decay"]).mul_(self.rows).rsqrt_()

    def update(self, closure: Closure, rate: float) -> None:
        decay, share = self.options["weight_decay"], 1 - self.options["beta"]
        spread, noise = self.spread(), self.noise()
        g = self.gradient_at(torch.addcmul(self.mean, spread, noise), closure)
        self.steps += 1
        self.momentum.lerp_(g, 1 - _MOMENTUM)
        change = (g * noise / spread - self.hessian).mul_(share * self.random)
        self.hessian += torch.addcdiv(change, change.square(), self.hessian + decay, value=0.5)
        direction = torch.addcmul(self.momentum / (1 - _MOMENTUM**self.steps), self.mean, self.random, value=decay)
        self.mean.addcdiv_(direction, self.hessian + decay, value=-rate * (self.options["first_hessian"] + decay))
