"""Features of a signal's frequency bands."""

from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar

import torch
from torch import Tensor

from autobayes import Choice, FrontEnd, Hyperparameters

from ..matrices import matrix_function, shrunk

_RHYTHMS = (0.5, 1, 2, 4, 8, 13, 20, 30, 50, 80, 150, 300, 600, 1200, 2400, 4800)
"""Band edges in hertz: the EEG rhythms, with octaves below and above them."""
_FILTER_BANK = (8, 13, 30)
_MOST_CHANNELS = 128


def _bands(spectrum: Tensor, length: int, edges: Sequence[float]) -> list[Tensor]:
    """The spectrum, less its mean, cut at `edges`, which are fractions of the sampling rate."""
    end = spectrum.shape[-1]
    bins = sorted({1, end} | {round(edge * length) for edge in edges if 1 < round(edge * length) < end - 1})
    return [spectrum[..., low:high] for low, high in pairwise(bins)]


class BandPower(FrontEnd):
    """Each channel's log power in the physiological bands or, without a sampling rate, in octaves."""

    priority = 3

    def __call__(self, x: Tensor) -> Tensor:
        length = x.shape[-1]
        edges = [hertz / self.rate for hertz in _RHYTHMS] if self.rate else [0.375, *(2.0**-k for k in range(2, 9))]
        taper = torch.hann_window(length + 2, periodic=False, device=x.device)[1:-1].sqrt()
        spectrum = torch.fft.rfft((x - x.mean(-1, keepdim=True)) * taper)
        power = spectrum.real**2 + spectrum.imag**2
        return torch.cat([band.mean(-1).log() for band in _bands(power, length, edges)], 1)


class Covariance(FrontEnd):
    """The matrix logarithm of the channels' shrunk covariance, over the whole spectrum or in a bank of bands."""

    priority = 4
    hyperparameters: ClassVar[Hyperparameters] = {"bank": Choice(False, True), "shrinkage": Choice(0.01, 0.2)}

    @classmethod
    def suits(cls, shape: tuple[int, ...]) -> bool:
        return shape[0] <= _MOST_CHANNELS

    def __call__(self, x: Tensor) -> Tensor:
        if self.options["bank"]:
            edges = [hertz / self.rate for hertz in _FILTER_BANK] if self.rate else [1 / 20, 1 / 10, 1 / 5]
            # By Parseval's theorem, a band's Fourier coefficients have the covariance of the filtered signal.
            bands = [torch.view_as_real(band).flatten(2) for band in _bands(torch.fft.rfft(x), x.shape[-1], edges)]
        else:
            bands = [x - x.mean(-1, keepdim=True)]
        rows, columns = torch.triu_indices(x.shape[1], x.shape[1], device=x.device)
        covariances = (shrunk(band @ band.mT / band.shape[-1], self.options["shrinkage"]) for band in bands)
        return torch.cat([matrix_function(covariance, torch.log)[:, rows, columns] for covariance in covariances], 1)
