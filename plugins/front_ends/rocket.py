"""Many dilated random kernels with proportion pooling, after Dempster et al. (2020, 2021) and Tan et al. (2022)."""

import functools
import math
from typing import ClassVar, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from autobayes import Choice, FrontEnd, Hyperparameters, in_pieces

TAPS = 9
_MIXES, _KERNELS, _POOLINGS = 8, 8, 4
"""In one bank: mixes of channels, kernels for each mix, and features for each kernel."""
_HIGHEST_THRESHOLD, _SOFTNESS = 1.6, 0.4
"""In multiples of a response's mean size."""
_MOST_POSITIONS = 512

type Padding = Literal["zeros", "mean", "none"]


class Bank(NamedTuple):
    """Kernels that share a dilation."""

    dilation: int
    padding: Padding
    """Zeros let a kernel see the signal's level. The others see only its changes, however large its offset."""
    mixes: NDArray[np.float32]
    """(mixes, channels): each is one channel, or the sum of two."""
    taps: NDArray[np.float32]
    """(mixes, kernels, taps). A kernel's taps sum to zero."""
    thresholds: tuple[float, float]

    def stride(self, length: int) -> int:
        """A dilated kernel's response changes slowly, so it is not needed at every sample."""
        return max(self.dilation // 2, -(-length // _MOST_POSITIONS))

    def responses(self, x: Tensor) -> Tensor:
        """(kernels, rows, positions)."""
        reach, mixed = TAPS // 2 * self.dilation, (x.new_tensor(self.mixes) @ x).transpose(0, 1)
        if self.padding == "mean":
            mixed = (changes := mixed - mixed[..., :1]) - changes.mean(-1, keepdim=True)
        mixed = mixed if self.padding == "none" else functional.pad(mixed, (reach, reach))
        end, stride = mixed.shape[-1] - 2 * reach, self.stride(x.shape[-1])
        windows = torch.stack([mixed[..., i : i + end : stride] for i in range(0, 2 * reach + 1, self.dilation)], 1)
        # Taking off the middle sample changes nothing but the rounding, which a flat channel would otherwise amplify.
        changes = (windows - windows[:, TAPS // 2, None]).flatten(2)
        return torch.unflatten((x.new_tensor(self.taps) @ changes).flatten(0, 1), 1, (-1, windows.shape[-1]))


@functools.lru_cache(16)
def banks(channels: int, length: int, features: int, taps: str) -> list[Bank]:
    # A saved model needs the same kernels for ever, and only this generator's stream is frozen.
    rng, found = np.random.RandomState(0), []
    count = max(1, features // (_MIXES * _KERNELS * _POOLINGS))
    for i, dilation in enumerate((2 ** np.linspace(0, math.log2((length - 1) / (TAPS - 1)), count)).astype(int)):
        first, second = np.resize(rng.permutation(channels), _MIXES), rng.randint(channels, size=_MIXES)
        mixes = (first[:, None] == np.arange(channels)) + rng.randint(2, size=(_MIXES, 1)) * (
            second[:, None] == np.arange(channels)
        )
        weights = rng.standard_normal((_MIXES, _KERNELS, TAPS))
        if taps == "binary":
            weights = (weights.argsort() < TAPS // 3).astype(float)
        weights -= weights.mean(-1, keepdims=True)
        above, below = rng.uniform(0, _HIGHEST_THRESHOLD, 2).tolist()
        padding: Padding = "zeros" if i % 2 else "mean" if 2 * (TAPS - 1) * dilation > length else "none"
        found.append(
            Bank(int(dilation), padding, mixes.astype(np.float32), weights.astype(np.float32), (above, -below))
        )
    return found


class Rocket(FrontEnd):
    """Each kernel gives the log of its response's mean size, and the proportions of it above two thresholds.

    The thresholds are relative to that size, so nothing is fitted and the units do not matter. They are soft, so that
    rounding cannot change a count. A fourth feature is how peaked the response is or, with `timing`, when it comes.
    """

    priority = 1
    hyperparameters: ClassVar[Hyperparameters] = {
        "features": Choice(2048, 1024, 4096),
        "taps": Choice("binary", "normal"),
        "timing": Choice(False, True),
    }

    @classmethod
    def suits(cls, shape: tuple[int, ...]) -> bool:
        return shape[-1] >= 2 * TAPS

    def __call__(self, x: Tensor) -> Tensor:
        channels, length = map(int, x.shape[1:])
        own = banks(channels, length, self.options["features"], self.options["taps"])

        def features(rows: Tensor) -> Tensor:
            return torch.cat([each for bank in own for each in self._pooled(bank, rows)]).T

        return in_pieces(features, x, _MIXES * _KERNELS * min(length, _MOST_POSITIONS) // 2, 0)

    def _pooled(self, bank: Bank, x: Tensor) -> list[Tensor]:
        response = bank.responses(x)
        size = response.abs().mean(-1, keepdim=True)
        relative = response / size
        proportions = [relative.clamp(at - _SOFTNESS, at + _SOFTNESS).mean(-1) for at in bank.thresholds]
        if self.options["timing"]:
            fourth = relative.abs() @ torch.linspace(-1, 1, response.shape[-1], device=x.device) / response.shape[-1]
        else:
            fourth = torch.linalg.vector_norm(relative, dim=-1).log()
        return [size[..., 0].log(), *proportions, fourth]
