"""Functions of covariance matrices."""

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
