"""Means and covariance matrices."""

from collections.abc import Callable

import torch
from torch import Tensor


def shrunk(covariance: Tensor, amount: float) -> Tensor:
    """Made positive definite, even with a flat channel or an average reference, whatever the units."""
    variances = covariance.diagonal(dim1=-2, dim2=-1)
    return covariance + torch.diag_embed(amount * variances + 1e-6 * variances.mean(-1, keepdim=True))


def matrix_function(covariance: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """`function` applied to the eigenvalues. A matrix of zeros gives values that are not finite."""
    scale = covariance.diagonal(dim1=-2, dim2=-1).mean(-1, keepdim=True)
    values, vectors = torch.linalg.eigh((covariance / scale[..., None]).nan_to_num(0, 0, 0))
    result: Tensor = vectors * function(values.clamp(min=1e-7) * scale)[..., None, :] @ vectors.mT
    return result


def means_by(x: Tensor, codes: Tensor) -> tuple[Tensor, Tensor]:
    """The mean row of each code that occurs, and each row's place among those means."""
    _, place, counts = codes.unique(return_inverse=True, return_counts=True)
    return x.new_zeros(len(counts), x.shape[1]).index_add_(0, place, x) / counts[:, None], place
