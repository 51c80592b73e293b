"""Features of a signal's frequency bands."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from autobayes import Choice, FrontEnd, Hyperparameters

from ..matrices import logarithm, shrunk, upper_triangle
from ..spectra import bands_of, power_of, spectrum_of

_RHYTHMS = (0.5, 1, 2, 4, 8, 13, 20, 30, 50, 80, 150, 300, 600, 1200, 2400, 4800)
"""Band edges in hertz: the EEG rhythms, with octaves below and above them."""
_FILTER_BANK = (8, 13, 30)
_MOST_CHANNELS = 128
_SHORTEST_FRAME, _LONGEST_FRAME, _MOST_BANDS, _MOST_FEATURES = 16, 256, 24, 1024
_FLOOR = 1e-5
"""Of a channel's mean power. Without it, digital silence would outweigh all else."""


class BandPower(FrontEnd):
    """Each channel's log power in the physiological bands or, without a sampling rate, in octaves."""

    priority = 3

    def __call__(self, x: Tensor) -> Tensor:
        x, length = x.double(), x.shape[-1]  # A weak band would be lost in the rounding of a strong one.
        edges = [hertz / self.rate for hertz in _RHYTHMS] if self.rate else [0.375, *(2.0**-k for k in range(2, 9))]
        return torch.cat([band.mean(-1).log().float() for band in bands_of(power_of(x), length, edges)], 1)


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
            bands = [band.flatten(2) for band in bands_of(spectrum_of(centred), x.shape[-1], edges)]
        else:
            bands = [centred]
        covariances = (shrunk(band @ band.mT / band.shape[-1], self.options["shrinkage"]) for band in bands)
        return torch.cat(
            [upper_triangle(_without_rounding(logarithm(covariance), covariance)) for covariance in covariances], 1
        )


def _without_rounding(logs: Tensor, covariances: Tensor) -> Tensor:
    """A flat channel is unrelated to the others. What rounding leaves there would be scaled up into a feature."""
    is_related = (covariances != 0).sum(2, keepdim=True) > 1
    return logs * ((is_related & is_related.mT) | (torch.eye(logs.shape[1], device=logs.device) > 0))


class Spectrogram(FrontEnd):
    """Each channel's log power in bands that widen with their frequency, in each of a few stretches of time."""

    hyperparameters: ClassVar[Hyperparameters] = {"stretches": Choice(6, 12), "centred": Choice(False, True)}

    @classmethod
    def suits(cls, shape: tuple[int, ...]) -> bool:
        return shape[-1] >= 2 * _SHORTEST_FRAME

    def __call__(self, x: Tensor) -> Tensor:
        channels, length = map(int, x.shape[1:])
        size = min(max(2 * length // (self.options["stretches"] + 1), _SHORTEST_FRAME), _LONGEST_FRAME)
        starts = np.linspace(0, length - size, 2 * length // size - 1).round().astype(int)
        frames = x.double().index_select(-1, torch.tensor(np.add.outer(starts, range(size)).ravel(), device=x.device))
        power = power_of(torch.unflatten(frames, -1, (-1, size))).mT
        stretches = min(self.options["stretches"], len(starts))
        count = min(max(_MOST_FEATURES // (channels * stretches), 2), _MOST_BANDS)
        edges = np.linspace(0, 1, count + 1) ** 2 / 2
        bands = torch.stack([band.mean(2) for band in bands_of(power, size, edges.tolist())], 2)
        pooled = torch.stack([each.mean(-1) for each in bands.tensor_split(stretches, -1)], -1)
        logs = (pooled + _FLOOR * pooled.mean((2, 3), keepdim=True)).log().float()
        return (logs - logs.mean((2, 3), keepdim=True) if self.options["centred"] else logs).flatten(1)
