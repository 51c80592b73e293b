"""Y as a Gaussian node, whose parameters are a mean and a log variance."""

import torch
from torch import Tensor
from torch.nn import functional

from autobayes.tasks.head import Head, LabelScaler

COVERAGE = 0.9
REACH = 1.6448536
"""Of an interval with that coverage, in standard deviations to each side."""
_LOG_VARIANCE_LIMIT = 8.0
_LEAST_WITHIN = 0.02
"""Of the label's variance. A label that is constant in each group would otherwise leave nothing to learn."""


class FoldStandardiser(LabelScaler):
    """A network falls back on zero, so that must be its own fold's mean and not one that held-out groups share in."""

    centre: Tensor
    spread: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(1))
        self.register_buffer("spread", torch.ones(1))

    def fit(self, labels: Tensor) -> None:
        self.centre[:], self.spread[:] = labels.mean(), labels.std(correction=0).clamp(min=1e-6)

    def forward(self, labels: Tensor) -> Tensor:
        return (labels - self.centre) / self.spread

    def inverse(self, predictions: Tensor) -> Tensor:
        return predictions * self.spread + self.centre


class GaussianHead(Head):
    scaler = FoldStandardiser

    @property
    def width(self) -> int:
        return 3

    def _moments(self, parameters: Tensor) -> tuple[Tensor, Tensor]:
        return parameters[:, 0], parameters[:, 1].clamp(-_LOG_VARIANCE_LIMIT, _LOG_VARIANCE_LIMIT)

    def predict(self, parameters: Tensor) -> Tensor:
        mean, log_variance = self._moments(parameters)
        reach = REACH * (log_variance / 2).exp()
        return torch.stack([mean, mean - reach, mean + reach], 1)

    def loss(self, parameters: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
        """Weighted by the spread (Seitzer et al. 2022), or a network would call hard rows noisy and ignore them."""
        return super().loss(parameters, labels) * (self._moments(parameters)[1].detach() / 2).exp()

    def imitation_loss(self, parameters: Tensor, predictions: Tensor) -> Tensor:
        """Of the mean and of the width. A normal cannot follow an interval's lean, which must not move its mean."""
        gaps = self.predict(parameters) - predictions
        return gaps[:, 0].square() + ((gaps[:, 2] - gaps[:, 1]) / (2 * REACH)).square()

    def label_mix(self, labels: Tensor, groups: Tensor, n_groups: int) -> Tensor:
        """Each group's own baseline, as the natural parameters by which its normal differs from the standard one."""
        means = torch.zeros(n_groups).index_add_(0, groups, labels) / (groups.bincount(minlength=n_groups) + 1)
        within = (labels - means[groups]).square().mean().nan_to_num(1).clamp(_LEAST_WITHIN, 1)
        return torch.stack([means / within, (1 / within - 1).expand(n_groups)], 1)

    def under_mix(self, parameters: Tensor, mix: Tensor) -> Tensor:
        mean, log_variance = self._moments(parameters)
        own = (-log_variance).exp()
        precision = own + mix[:, 1]
        return torch.stack([(mean * own + mix[:, 0]) / precision, -precision.log()], 1)

    def constant(self, labels: Tensor) -> Tensor:
        return torch.stack([labels.mean(), torch.zeros(())])

    def newton(self, parameters: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Of the squared error. Trees fit their own rows too well to learn a variance from them."""
        return functional.pad((labels - parameters[:, 0])[:, None], (0, 1)), torch.ones_like(parameters)

    def parameters_for(self, mean: Tensor, votes: int) -> Tensor:
        return functional.pad(mean, (0, 1))
