"""Variational online Gauss-Newton (Khan et al. 2018; Osawa et al. 2019)."""

from typing import ClassVar

import torch
from torch import Tensor

from autobayes import Choice, Hyperparameters, Range

from .curvature import squared_gradients
from .variational import Closure, Variational

_MOMENTUM = 0.9
_TEMPERING_ENDS = 0.5


class VOGN(Variational):
    """With N rows, a KL weight t, damping d and the prior's precision per row p = t / (N * prior variance):

    w = mean + noise * sqrt(t / (N * (s + p + d)))
    m = 0.9 * m + g + p * mean        g is the mean gradient at w
    s = (1 - beta) * s + beta * h     h is the mean of the squared per-example gradients
    mean -= rate * m / (s + p + d)
    """

    hyperparameters: ClassVar[Hyperparameters] = {
        "learning_rate": Range(5e-4, 1e-2, 2.5e-3, log=True),
        "damping": Range(3e-3, 0.1, 0.03, log=True),
        "prior_variance": Range(1e-3, 0.1, 3e-3, log=True),
        "data_factor": Range(3.0, 100.0, 50.0, log=True),
        "fewest_rows": Choice(200_000),
        "beta": Choice(0.05),
        "first_kl_weight": Choice(0.1),
        "samples": Choice(1),
    }
    curvature: Tensor | None

    def begin(self) -> None:
        self.session.population.record_calls()
        self.curvature = None

    def _kl_weight(self) -> float:
        first: float = self.options["first_kl_weight"]
        return first + (1 - first) * min(1, self.session.progress / _TEMPERING_ENDS)

    def _prior(self) -> Tensor:
        prior: Tensor = self._kl_weight() / self.options["prior_variance"] / self.rows
        return prior

    def _precision(self) -> Tensor:
        assert self.curvature is not None
        floor: Tensor = self._prior() + self.options["damping"]
        return self.curvature + floor

    def spread(self) -> Tensor:
        return self._precision().mul_(self.rows / self._kl_weight()).rsqrt_()

    def _measure(self, weights: Tensor, closure: Closure) -> tuple[Tensor, Tensor]:
        return self.gradient_at(weights, closure), self.flat(squared_gradients(self.session.population))

    def update(self, closure: Closure, rate: float) -> None:
        if self.curvature is None:
            self.curvature = self._measure(self.mean, closure)[1]
        samples, spread = self.options["samples"], self.spread()
        draws = [self._measure(torch.addcmul(self.mean, spread, self.noise()), closure) for _ in range(samples)]
        g, h = draws[0] if samples == 1 else (torch.stack(values).mean(0) for values in zip(*draws, strict=True))
        g.addcmul_(self.mean * self.random, self._prior())
        torch.add(g, self.momentum, alpha=_MOMENTUM, out=self.momentum)
        self.curvature.lerp_(h, self.options["beta"])
        self.mean.addcdiv_(self.momentum, self._precision(), value=-rate)
