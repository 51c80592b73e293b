"""Linear discriminant analysis, logistic regression and ridge regression."""

from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from autobayes import Hyperparameters, Range, Solver, means_by

from .minimising import minimiser

_WIDEST_LEAD = 6.0
"""Of a class's logit over the mean logit, at that class's centre."""
_USUAL_CURVATURE, _MOST_STEPS = 0.05, 60


class Discriminant(Solver):
    """Gaussian classes under one covariance, which is shrunk towards a sphere."""

    priority = 1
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
        offsets = (counts / len(labels)).log() - (directions * (means / 2 + centre)).sum(1)
        return _for_all(n_classes, present, directions, offsets)


class Logistic(Solver):
    """Multinomial logistic regression. The penalty is on half the squared weights, beside the mean log loss."""

    hyperparameters: ClassVar[Hyperparameters] = {"penalty": Range(1e-5, 1.0, 0.003, log=True)}

    def solve(self, features: Tensor, labels: Tensor, n_classes: int) -> tuple[Tensor, Tensor]:
        present, place = labels.unique(return_inverse=True)
        centre, targets = features.mean(0), torch.eye(len(present))[place].T
        variances, axes = _principal_axes((features - centre) / len(features) ** 0.5)
        penalty = self.options["penalty"] * features.var(0, correction=0).mean().clamp(min=1e-12)
        # On these axes, the loss curves about equally in every direction, and few steps are needed.
        axes *= (_USUAL_CURVATURE * variances + penalty).rsqrt()
        z = functional.pad((features - centre) @ axes, (0, 1), value=_USUAL_CURVATURE**-0.5).T.contiguous()
        stiffness = functional.pad(penalty * axes.square().sum(0), (0, 1))

        def loss(weight: Tensor) -> Tensor:
            log_loss = -((weight @ z).log_softmax(0) * targets).sum(0).double().mean()
            return log_loss + (stiffness * weight.square()).sum() / 2

        solution = minimiser(loss, (len(present), len(z)), _MOST_STEPS)
        directions = solution[:, :-1] @ axes.T
        return _for_all(n_classes, present, directions, solution[:, -1] * z[-1, 0] - directions @ centre)


def _principal_axes(a: Tensor) -> tuple[Tensor, Tensor]:
    """The eigenvalues and eigenvectors of a'a that are not zero, through whichever of a'a and aa' is the smaller."""
    is_wide = a.shape[1] > len(a)
    values, vectors = torch.linalg.eigh(a @ a.T if is_wide else a.T @ a)
    values, vectors = values[kept := values > 1e-6 * values[-1]], vectors[:, kept]
    return values, a.T @ vectors / values.sqrt() if is_wide else vectors


def _for_all(n_classes: int, present: Tensor, directions: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
    """A class that the fold lacks is never predicted."""
    weight, bias = directions.new_zeros(n_classes, directions.shape[1]), directions.new_full((n_classes,), -1e4)
    weight[present], bias[present] = directions, offsets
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
