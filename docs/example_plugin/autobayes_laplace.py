"""A Laplace node: a sparse latent, or a continuous nuisance with outliers."""

import torch
from torch import Tensor

import autobayes


class Laplace(autobayes.NodeType):
    hyperparameters = {"noise": autobayes.Range(0.1, 1.0, default=0.5)}

    @property
    def n_parameters(self) -> int:
        return 2 * self.size  # A location and a log scale for each dimension.

    def embed(self, value: Tensor) -> Tensor:
        return value

    def expect(self, parameters: Tensor) -> Tensor:
        return parameters[..., : self.size]

    def sample(self, parameters: Tensor, generator: torch.Generator) -> Tensor:
        location, log_scale = parameters.chunk(2, -1)
        first, second = autobayes.uniform((2, *location.shape), generator)
        standard = (-first).log1p() - (-second).log1p()
        noise: Tensor = self.options["noise"] * log_scale.exp() * standard
        return location + noise

    def score(self, parameters: Tensor, value: Tensor) -> Tensor:
        location, log_scale = parameters.chunk(2, -1)
        return (log_scale + (value - location).abs() / log_scale.exp()).mean(-1)

    def divergence(self, parameters: Tensor, prior: Tensor) -> Tensor:
        (location, log_scale), (centre, log_spread) = parameters.chunk(2, -1), prior.chunk(2, -1)
        gap, scale = (location - centre).abs(), log_scale.exp()
        return (log_spread - log_scale + (gap + scale * (-gap / scale).exp()) / log_spread.exp() - 1).mean(-1)
