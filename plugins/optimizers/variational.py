"""What VOGN and IVON share: a mean-field Gaussian over the weights, and gradients at a draw from it."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from autobayes import Optimizer, Stepper, normal

from .curvature import BATCH_NORMS

_NORMS = (*BATCH_NORMS, nn.LayerNorm, nn.GroupNorm, nn.RMSNorm, nn.InstanceNorm1d, nn.InstanceNorm2d)

Closure = Callable[[], Any]


class Variational(Optimizer):
    """Between steps the parameters hold the posterior's means. The arithmetic is on (members, weights) matrices."""

    def build(self, parameters: Sequence[Tensor]) -> Stepper:
        population = self.session.population
        self.parameters = parameters
        self.mean = self.flat(parameters)
        self.sizes = [parameter.numel() // population.size for parameter in parameters]
        is_random = torch.tensor([float(not isinstance(layer, _NORMS)) for layer, _ in population.owners()])
        self.random = is_random.repeat_interleave(torch.tensor(self.sizes)).to(self.mean.device)
        """0 for the weights of normalisation layers, which get no prior and no noise."""
        self.rows = (self.session.rows[:, None] * self.options["data_factor"]).clamp(min=self.options["fewest_rows"])
        """N. With a small one the weights' noise drowns the signal, so the posterior of a small set is a cold one."""
        self.momentum = torch.zeros_like(self.mean)
        self.begin()
        self.param_groups: list[dict[str, Any]] = [{"lr": self.options["learning_rate"]}]
        return self

    def step(self, closure: Closure) -> None:
        with torch.no_grad():
            self.update(closure, self.param_groups[0]["lr"])
            self.write(self.mean)

    @abstractmethod
    def begin(self) -> None: ...

    @abstractmethod
    def spread(self) -> Tensor:
        """The posterior's standard deviations."""

    @abstractmethod
    def update(self, closure: Closure, rate: float) -> None: ...

    def posterior(self) -> Sequence[Tensor]:
        return self._shaped(self.spread() * self.random)

    def gradient_at(self, weights: Tensor, closure: Closure) -> Tensor:
        self.write(weights)
        with torch.enable_grad():
            closure()
        return self.flat([torch.zeros_like(p) if p.grad is None else p.grad for p in self.parameters])

    def noise(self) -> Tensor:
        return normal(self.random.shape, self.session.generator).mul_(self.random)

    def flat(self, tensors: Sequence[Tensor]) -> Tensor:
        return torch.cat([tensor.detach().reshape(len(self.session.rows), -1) for tensor in tensors], 1)

    def write(self, weights: Tensor) -> None:
        for parameter, values in zip(self.parameters, self._shaped(weights), strict=True):
            parameter.copy_(values)

    def _shaped(self, flat: Tensor) -> list[Tensor]:
        return [part.view(p.shape) for part, p in zip(flat.split(self.sizes, 1), self.parameters, strict=True)]
