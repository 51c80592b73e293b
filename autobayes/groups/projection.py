"""The space in which a group's style is inferred."""

import torch
from torch import Tensor

from autobayes.tensors.effects import covariance, effects_of, towards_sphere
from autobayes.tensors.moments import means_by
from autobayes.tensors.noise import initialising
from autobayes.tensors.state import Saved

DIMENSIONS = 96
NO_BREADTH = [0.0] * 5
_TELLTALE = 4
_WIDEST, _REDUCED = 512, 256
_SHRINKAGE = 0.2
_BORROWED_ROWS = 20
"""Cells of one row say nothing of the noise, so the interactions count as so many rows of it."""


class Projection(Saved, frozen=True):
    """Whitens the noise, keeps the directions in which classes and groups differ, and decorrelates the interactions."""

    centre: Tensor
    basis: Tensor
    telltale: Tensor | None = None
    """The main directions between the strata, scaled so that a usual group's rows have unit covariance in them."""

    @classmethod
    def fit(cls, features: Tensor, strata: Tensor, group: Tensor) -> "Projection":
        centre, count = features.mean(0), int(strata.max()) + 1
        z, reduction = features - centre, None
        if z.shape[1] > _WIDEST:
            with initialising(0):
                reduction = torch.svd_lowrank(z, min(_REDUCED, len(z)), 1)[2]
            z = z @ reduction
        means, offsets, interactions, residuals = effects_of(z, strata, group, count)
        freedom = len(z) - len(interactions)
        noise = (residuals.T @ residuals + _BORROWED_ROWS * covariance(interactions)) / (freedom + _BORROWED_ROWS)
        variances, directions = torch.linalg.eigh(towards_sphere(noise, _SHRINKAGE).double())
        basis = (directions / variances.sqrt()).float()
        classes, cells, groups = (covariance(e @ basis) for e in (means - means.mean(0), interactions, offsets))
        kept = torch.linalg.eigh((classes + 0.3 * cells + 0.1 * groups).double())[1][:, -DIMENSIONS:].float()
        basis = basis @ kept @ torch.linalg.eigh((kept.T @ cells @ kept).double())[1].float()
        telltale = (
            torch.linalg.svd((means - means.mean(0)) @ basis, full_matrices=False)
            .Vh[: min(max(count - 1, 1), _TELLTALE)]
            .T
        )
        group_means, place = means_by(along := z @ basis @ telltale, group)
        usual = torch.linalg.cholesky(towards_sphere(covariance(along - group_means[place]), 0.01))
        basis = basis if reduction is None else reduction @ basis
        return cls(centre=centre, basis=basis, telltale=telltale @ usual.inverse().T)

    def breadth(self, z: Tensor) -> list[float]:
        """Of one group's rows, what missing classes lower: their variance between the strata, and their tails."""
        if self.telltale is None:
            return NO_BREADTH
        logs = (torch.linalg.eigvalsh(covariance((z - z.mean(0)) @ self.telltale)) + 0.05).log()
        distances = ((z - z.median(0).values) @ self.telltale).square().sum(1) + 0.01
        tails = distances.quantile(torch.tensor([0.5, 0.85, 0.95])).log()
        return [float(logs.mean()), float(logs.min()), *tails.tolist()]

    def __call__(self, features: Tensor) -> Tensor:
        return (features - self.centre) @ self.basis
