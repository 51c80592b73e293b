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
_SHORTEST_INTERVAL = 4
_SHARES, _IS_CENTRED = (0.0, 0.25, 0.5, 0.75, 1.0), (0, 1, 0, 1, 0)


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


class Quantiles(FrontEnd):
    """Quantiles of each channel and of its slope, within the whole, its halves, its quarters and so on.

    This follows QUANT (Dempster et al. 2024). Every other quantile has its interval's mean taken off.
    """

    hyperparameters: ClassVar[Hyperparameters] = {"features": Choice(512, 1024)}

    @classmethod
    def suits(cls, shape: tuple[int, ...]) -> bool:
        return shape[-1] >= _SHORTEST_INTERVAL * 2

    def __call__(self, x: Tensor) -> Tensor:
        room = self.options["features"] / (2 * x.shape[1] * len(_SHARES))
        levels = max(1, int(min(math.log2(room + 1), math.log2(2 * x.shape[-1] / _SHORTEST_INTERVAL))))
        courses = x, x[..., 1:] - x[..., :-1]
        intervals = (
            each for course in courses for level in range(levels) for each in course.tensor_split(2**level, -1)
        )
        return torch.cat([self._of(interval) for interval in intervals], -1).flatten(1)

    def _of(self, x: Tensor) -> Tensor:
        places = torch.tensor([round(share * (x.shape[-1] - 1)) for share in _SHARES], device=x.device)
        return _sorted(x).index_select(-1, places) - x.mean(-1, keepdim=True) * x.new_tensor(_IS_CENTRED)


def _sorted(x: Tensor) -> Tensor:
    """Along the last axis. NumPy's sort is ten times as fast as torch's."""
    return torch.from_numpy(np.sort(x.numpy())) if x.is_cpu and not torch.compiler.is_exporting() else x.sort().values


class RandomKernels(FrontEnd):
    """Random dilated filters over one or two channels, summarised by their energy, balance and peak."""

    on_request = True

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
