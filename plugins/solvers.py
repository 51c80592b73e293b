"""Linear discriminant analysis, and ridge regression."""

from typing import ClassVar

import torch
from torch import Tensor

from autobayes import Hyperparameters, Range, Solver, means_by

_WIDEST_LEAD = 6.0
"""Of a class's logit over the mean logit, at that class's centre."""


class Discriminant(Solver):
    """Gaussian classes under one covariance, which is shrunk towards a sphere."""

    hyperparameters: ClassVar[Hyperparameters] = {"shrinkage": Range(0.003, 0.9, 0.4, log=True)}

    def solve(self, features: Tensor, labels: Tensor, n_classes: int) -> tuple[Tensor, Tensor]:
        centre, shrinkage = features.mean(0), self.options["shrinkage"]
        means, place = means_by(features - centre, labels)
        residuals = features - centre - means[place]
        floor = 1e-4 * features.var(0, correction=0).mean() + 1e-12
        ridge = shrinkage / (1 - shrinkage) * (residuals.square().mean() + floor)
        directions = _ridge_solve(residuals / len(residuals) ** 0.5, ridge, means.T).T / (1 - shrinkage)
        logits = means @ directions.T - (directions * means).sum(1) / 2
        # Training groups lie further apart than new ones will, and a certain member could never be outvoted.
        directions *= (_WIDEST_LEAD / (logits.diagonal() - logits.mean(1)).mean().clamp(min=1e-12)).clamp(max=1)

        present, counts = labels.unique(return_counts=True)
        weight, bias = features.new_zeros(n_classes, features.shape[1]), features.new_full((n_classes,), -1e4)
        weight[present] = directions
        bias[present] = (counts / len(labels)).log() - (directions * (means / 2 + centre)).sum(1)
        return weight, bias


class Ridge(Solver):
    """Least squares, with a penalty that is a share of the features' mean variance. The variance is one number."""

    tasks = ("regression",)
    hyperparameters: ClassVar[Hyperparameters] = {"penalty": Range(1e-5, 30.0, 0.1, log=True)}

    def solve(self, features: Tensor, labels: Tensor, n_classes: int) -> tuple[Tensor, Tensor]:
        centre, level = features.mean(0), labels.mean()
        scaled, targets = (values / len(labels) ** 0.5 for values in (features - centre, labels - level))
        ridge = self.options["penalty"] * scaled.square().sum(0).mean() + 1e-12
        slopes = _ridge_solve(scaled, ridge, scaled.T @ targets[:, None])[:, 0]
        variance = (targets - scaled @ slopes).square().sum().clamp(min=1e-12)
        return torch.stack([slopes, 0 * slopes]), torch.stack([level - slopes @ centre, variance.log()])


def _ridge_solve(a: Tensor, ridge: Tensor, b: Tensor) -> Tensor:
    """(a'a + ridge)^-1 b, through whichever of a'a and aa' is the smaller."""
    is_wide = a.shape[1] > len(a)
    gram = (a @ a.T if is_wide else a.T @ a).double()
    gram.diagonal().add_(ridge)
    solution = torch.cholesky_solve((a @ b if is_wide else b).double(), torch.linalg.cholesky(gram)).float()
    return (b - a.T @ solution) / ridge if is_wide else solution
