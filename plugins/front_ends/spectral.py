"""Features of a signal's frequency bands."""

from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from autobayes import Choice, FrontEnd, Hyperparameters

from ..matrices import logarithm, shrunk

_RHYTHMS = (0.5, 1, 2, 4, 8, 13, 20, 30, 50, 80, 150, 300, 600, 1200, 2400, 4800)
"""Band edges in hertz: the EEG rhythms, with octaves below and above them."""
_FILTER_BANK = (8, 13, 30)
_MOST_CHANNELS = 128


def _spectrum(x: Tensor) -> Tensor:
    """The Fourier coefficients, with real and imaginary parts along a further axis."""
    if not torch.compiler.is_exporting():
        return torch.view_as_real(torch.fft.rfft(x))
    # ONNX runtimes' own transform is coarse where the length is no power of two.
    basis = np.fft.rfft(np.eye(x.shape[-1])).astype(complex, order="C").view(float)
    return torch.unflatten(x @ torch.from_numpy(basis), -1, (-1, 2))


def _bands(spectrum: Tensor, length: int, edges: Sequence[float]) -> list[Tensor]:
    """The spectrum, less its mean, cut at `edges`, which are fractions of the sampling rate."""
    end = spectrum.shape[2]
    bins = sorted({1, end} | {round(edge * length) for edge in edges if 1 < round(edge * length) < end - 1})
    return [spectrum[:, :, low:high] for low, high in pairwise(bins)]


class BandPower(FrontEnd):
    """Each channel's log power in the physiological bands or, without a sampling rate, in octaves."""

    priority = 3

    def __call__(self, x: Tensor) -> Tensor:
        x, length = x.double(), x.shape[-1]  # A weak band would be lost in the rounding of a strong one.
        edges = [hertz / self.rate for hertz in _RHYTHMS] if self.rate else [0.375, *(2.0**-k for k in range(2, 9))]
        taper = x.new_tensor(np.hanning(length + 2)[1:-1] ** 0.5)
        real, imaginary = _spectrum((x - x.mean(-1, keepdim=True)) * taper).unbind(-1)
        power = real**2 + imaginary**2
        return torch.cat([band.mean(-1).log().float() for band in _bands(power, length, edges)], 1)


class Covariance(FrontEnd):
    """The matrix logarithm of the channels' shrunk covariance, over the whole spectrum or in a bank of bands."""

    priority = 4
    hyperparameters: ClassVar[Hyperparameters] = {"bank": Choice(False, True), "shrinkage": Choice(0.01, 0.2)}

    @classmethod
    def suits(cls, shape: tuple[int, ...]) -> bool:
        return shape[0] <= _MOST_CHANNELS

    def __call__(self, x: Tensor) -> Tensor:
        centred = x.double() - x.double().mean(-1, keepdim=True)
        if self.options["bank"]:
            edges = [hertz / self.rate for hertz in _FILTER_BANK] if self.rate else [1 / 20, 1 / 10, 1 / 5]
            # By Parseval's theorem, a band's Fourier coefficients have the covariance of the filtered signal.
            bands = [band.flatten(2) for band in _bands(_spectrum(centred), x.shape[-1], edges)]
        else:
            bands = [centred]
        upper = torch.tensor(np.flatnonzero(np.tri(x.shape[1]).T), device=x.device)
        covariances = (shrunk(band @ band.mT / band.shape[-1], self.options["shrinkage"]) for band in bands)
        return torch.cat([logarithm(covariance).flatten(1).index_select(1, upper) for covariance in covariances], 1)
