"""Features of a signal's course in time."""

import math
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from autobayes import Choice, FrontEnd, Hyperparameters

_KERNELS_PER_DILATION = 32
_KERNEL_LENGTH = 7


class Statistics(FrontEnd):
    """Each channel's level, extremes, amplitude, roughness, crossing rates and shape."""

    priority = 5
    hyperparameters: ClassVar[Hyperparameters] = {"segments": Choice(1, 2)}

    def __call__(self, x: Tensor) -> Tensor:
        segments = self.options["segments"] if x.shape[-1] >= 16 else 1
        return torch.cat([self._of(segment) for segment in x.tensor_split(segments, -1)], 1)

    def _of(self, x: Tensor) -> Tensor:
        mean = x.double().mean(-1, keepdim=True).float()  # So that every runtime counts the same crossings.
        centred, slope = x - mean, x[..., 1:] - x[..., :-1]
        variance = (centred * centred).mean(-1, keepdim=True)
        z = centred * variance.rsqrt()
        squares = z * z
        features = [
            mean[..., 0],
            x.amin(-1),
            x.amax(-1),
            variance[..., 0].log(),
            centred.abs().mean(-1).log(),
            slope.abs().mean(-1).log(),
            _crossing_rate(z + 1e-3),  # A filled gap lies on the mean, where rounding would decide its side.
            _crossing_rate(slope),
            (squares * z).mean(-1),
            (squares * squares).mean(-1).log(),
        ]
        return torch.cat(features, 1)


def _crossing_rate(x: Tensor) -> Tensor:
    return ((x[..., 1:] < 0) != (x[..., :-1] < 0)).sum(-1) / x.shape[-1]


class Waveform(FrontEnd):
    """The slow waveform: each channel averaged over a few equal stretches, as for an evoked response."""

    priority = 2
    hyperparameters: ClassVar[Hyperparameters] = {"points": Choice(16, 8, 32), "centred": Choice(False, True)}

    def __call__(self, x: Tensor) -> Tensor:
        slow = functional.adaptive_avg_pool1d(x, min(self.options["points"], x.shape[-1]))
        return (slow - slow.mean(-1, keepdim=True) if self.options["centred"] else slow).flatten(1)


class RandomKernels(FrontEnd):
    """Random dilated filters over one or two channels, summarised by their energy, balance and peak."""

    priority = 1

    @classmethod
    def suits(cls, shape: tuple[int, ...]) -> bool:
        return shape[-1] >= 2 * _KERNEL_LENGTH

    def __call__(self, x: Tensor) -> Tensor:
        # A saved model needs the same filters for ever, and only this generator's stream is frozen.
        rng = np.random.RandomState(0)
        channels, length = x.shape[1:]
        widest = int(math.log2(length / (2 * _KERNEL_LENGTH)))
        features = []
        for dilation in np.unique(2 ** np.linspace(0, widest, 4).round().astype(int)).tolist():
            mixing = np.zeros((_KERNELS_PER_DILATION, channels))
            for weights in (1, rng.choice([-1, 0, 0, 1], _KERNELS_PER_DILATION)):
                mixing[np.arange(_KERNELS_PER_DILATION), rng.randint(channels, size=_KERNELS_PER_DILATION)] += weights
            taps = rng.standard_normal((_KERNELS_PER_DILATION, 1, _KERNEL_LENGTH))
            filters = x.new_tensor(taps - taps.mean(-1, keepdims=True))
            y = functional.conv1d(x.new_tensor(mixing) @ x, filters, dilation=dilation, groups=_KERNELS_PER_DILATION)
            size = y.abs().mean(-1)
            features += [size.log(), (y / size[..., None]).mul(3).tanh().mean(-1), y.amax(-1) / size]
        return torch.cat(features, 1)
