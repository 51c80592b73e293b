"""L-BFGS over tensors. torch's own imports its compiler, which would cost a search most of a second."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


@torch.enable_grad()
def minimiser(loss: Callable[[Tensor], Tensor], shape: tuple[int, ...], steps: int) -> Tensor:
    """The tensor at which the loss is least, as far as so many steps from zero find it."""
    from scipy.optimize import minimize

    def value_and_gradient(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        value = loss(at := torch.from_numpy(flat).float().requires_grad_().view(shape))
        return value.item(), torch.autograd.grad(value, at)[0].double().numpy().ravel()

    found = minimize(
        value_and_gradient,
        np.zeros(shape).ravel(),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": steps, "ftol": 1e-6, "gtol": 1e-4},
    )
    return torch.from_numpy(found.x).float().view(shape)
