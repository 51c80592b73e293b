"""Fourier coefficients, and their bands."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor


def spectrum_of(x: Tensor) -> Tensor:
    """The Fourier coefficients, with real and imaginary parts along a further axis."""
    if not torch.compiler.is_exporting():
        return torch.view_as_real(torch.fft.rfft(x))
    # ONNX runtimes' own transform is coarse where the length is no power of two.
    basis = np.fft.rfft(np.eye(x.shape[-1])).astype(complex, order="C").view(float)
    return torch.unflatten(x @ x.new_tensor(basis), -1, (-1, 2))


def bands_of(spectrum: Tensor, length: int, edges: Sequence[float]) -> list[Tensor]:
    """The spectrum, less its mean, cut at `edges`, which are fractions of the sampling rate."""
    end = spectrum.shape[2]
    bins = sorted({1, end} | {round(edge * length) for edge in edges if 1 < round(edge * length) < end - 1})
    return [spectrum[:, :, low:high] for low, high in pairwise(bins)]


def power_of(x: Tensor) -> Tensor:
    """At each frequency, under a taper, and without the mean."""
    taper = x.new_tensor(np.hanning(x.shape[-1] + 2)[1:-1] ** 0.5)
    real, imaginary = spectrum_of((x - x.mean(-1, keepdim=True)) * taper).unbind(-1)
    return real**2 + imaginary**2
