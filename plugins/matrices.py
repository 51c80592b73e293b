"""Covariance matrices, and pooling as a matrix."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

_ROOT_ITERATIONS = (28, 16, 10, 8, 6)
"""Enough for the smallest eigenvalue that `shrunk` allows in 128 channels."""
_TERMS = 24


def shrunk(covariance: Tensor, amount: float) -> Tensor:
    """Made positive definite, even with a flat channel or an average reference, whatever the units."""
    identity = torch.eye(covariance.shape[-1], device=covariance.device)
    variances = (covariance * identity).sum(-1, keepdim=True)
    return covariance + identity * (amount * variances + 1e-6 * variances.mean(-2, keepdim=True))


def matrix_function(covariance: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """`function` applied to the eigenvalues. A matrix of zeros gives values that are not finite."""
    scale = covariance.diagonal(dim1=-2, dim2=-1).mean(-1, keepdim=True)
    normalised = (covariance / scale[..., None]).nan_to_num(0, 0, 0)
    # MPS has no eigenvalues, and CUDA finds those of small matrices more slowly than a CPU.
    values, vectors = (each.to(covariance.device) for each in torch.linalg.eigh(normalised.cpu()))
    result: Tensor = vectors * function(values.clamp(min=1e-7) * scale)[..., None, :] @ vectors.mT
    return result


def upper_triangle(matrices: Tensor) -> Tensor:
    """(..., n, n) to (..., n (n + 1) / 2)."""
    places = np.flatnonzero(np.tri(matrices.shape[-1]).T)
    return matrices.flatten(-2).index_select(-1, torch.tensor(places, device=matrices.device))


def logarithm(covariance: Tensor) -> Tensor:
    """Of matrices in double precision, from `shrunk`."""
    return (
        _by_products(covariance) if torch.compiler.is_exporting() else matrix_function(covariance, torch.log)
    ).float()


def _by_products(covariance: Tensor) -> Tensor:
    """ONNX has no eigenvalues. Repeated square roots, by Newton and Schulz, bring a matrix within reach of a series."""
    identity = torch.eye(covariance.shape[-1], dtype=torch.float64)
    trace = (covariance * identity).sum((-2, -1), keepdim=True)
    root = covariance / trace
    for iterations in _ROOT_ITERATIONS:
        inverse = identity
        for _ in range(iterations):
            step = 1.5 * identity - 0.5 * inverse @ root
            root, inverse = root @ step, step @ inverse
    gap, series = identity - root, identity / _TERMS
    for term in range(_TERMS - 1, 0, -1):
        series = identity / term + gap @ series
    return trace.log() * identity - (gap @ series).mul(2 ** len(_ROOT_ITERATIONS))


def mean_of_stretches(x: Tensor, points: int) -> Tensor:
    """Adaptive average pooling of the last axis, as a product. MPS has it only where `points` divides the length."""
    length, starts = x.shape[-1], np.arange(points + 1) * x.shape[-1] / points
    inside = (np.floor(starts[:-1]) <= np.arange(length)[:, None]) & (np.arange(length)[:, None] < np.ceil(starts[1:]))
    return x @ x.new_tensor(inside / inside.sum(0))
