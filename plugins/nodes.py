"""Categorical, Gaussian and deterministic variables."""

import torch
from torch import Tensor

from autobayes import NodeType, normal, uniform

_GUMBEL_TEMPERATURE = 0.67
_LOG_VARIANCE_LIMIT = 8.0


class Deterministic(NodeType):
    """A plain vector: the latent of an autoencoder, or a nuisance scored by squared error."""

    priority = 2
    stochastic = False

    def embed(self, value: Tensor) -> Tensor:
        return value

    def expect(self, parameters: Tensor) -> Tensor:
        return parameters

    def sample(self, parameters: Tensor, generator: torch.Generator) -> Tensor:
        return parameters

    def score(self, parameters: Tensor, value: Tensor) -> Tensor:
        return 0.5 * (parameters - value).square().mean(-1)

    def divergence(self, parameters: Tensor, prior: Tensor) -> Tensor:
        return self.score(parameters, prior)


class Gaussian(NodeType):
    """Independent normals, given by their means and log variances: a variational latent, or an age."""

    priority = 1

    @property
    def n_parameters(self) -> int:
        return 2 * self.size

    def _moments(self, parameters: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_variance = parameters.chunk(2, -1)
        return mean, log_variance.clamp(-_LOG_VARIANCE_LIMIT, _LOG_VARIANCE_LIMIT)

    def embed(self, value: Tensor) -> Tensor:
        return value

    def expect(self, parameters: Tensor) -> Tensor:
        return parameters[..., : self.size]

    def sample(self, parameters: Tensor, generator: torch.Generator) -> Tensor:
        mean, log_variance = self._moments(parameters)
        return mean + (0.5 * log_variance).exp() * normal(mean.shape, generator)

    def score(self, parameters: Tensor, value: Tensor) -> Tensor:
        mean, log_variance = self._moments(parameters)
        return 0.5 * (log_variance + (value - mean).square() * (-log_variance).exp()).mean(-1)

    def divergence(self, parameters: Tensor, prior: Tensor) -> Tensor:
        (mean, log_variance), (prior_mean, prior_log_variance) = (
            self._moments(parameters),
            self._moments(prior),
        )
        log_ratio, gap = log_variance - prior_log_variance, mean - prior_mean
        return 0.5 * (log_ratio.exp() + gap * gap * (-prior_log_variance).exp() - log_ratio - 1).mean(-1)


class Categorical(NodeType):
    """One of several values, given by logits and drawn by Gumbel-softmax: a label, a group or a code."""

    discrete = True

    def embed(self, value: Tensor) -> Tensor:
        return (value[:, None] == torch.arange(self.size, device=value.device)).float()

    def expect(self, parameters: Tensor) -> Tensor:
        return parameters.softmax(-1)

    def sample(self, parameters: Tensor, generator: torch.Generator) -> Tensor:
        gumbel = -(-uniform(parameters.shape, generator).clamp(min=1e-20).log()).log()
        return ((parameters + gumbel) / _GUMBEL_TEMPERATURE).softmax(-1)

    def score(self, parameters: Tensor, value: Tensor) -> Tensor:
        return -parameters.log_softmax(-1).gather(-1, value[:, None]).squeeze(-1)

    def divergence(self, parameters: Tensor, prior: Tensor) -> Tensor:
        log_q = parameters.log_softmax(-1)
        return (log_q.exp() * (log_q - prior.log_softmax(-1))).sum(-1)
