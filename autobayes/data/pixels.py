"""The scale of a model's pixels, and how a picture on another scale is brought to it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from autobayes.errors import InputError

_WHITES = (1, 255, 65535)
"""Of floats, of bytes and of 16 bits."""
_OVERSHOOT = 2
"""Noise and resampling take the light of a picture up to so many times its white."""


class PixelScale(BaseModel, frozen=True):
    black: float
    white: float
    dimmest: float | None = None
    """A peak that nearly all the training pictures reach, of those that are not all black."""

    @classmethod
    def of(cls, images: NDArray[Any]) -> "PixelScale":
        """0 to 1, 255 or 65,535 where the values fit, and otherwise their own ends."""
        peaks = _extreme(np.fmax, images)
        low, high = float(np.fmin.reduce(images, None)), float(np.fmax.reduce(peaks))
        dimmest = float(np.quantile(peaks[peaks > 0], 0.02, method="lower")) if high > 0 else None
        if images.dtype == np.uint8 or not np.isfinite(high - low):
            return cls(black=0, white=255 if images.dtype == np.uint8 else 1, dimmest=dimmest)
        for white in _WHITES:
            if low >= 0 and high <= white and (white == 1 or high > white // 2):
                return cls(black=0, white=white, dimmest=dimmest)
        return cls(black=low, white=high, dimmest=dimmest)

    @property
    def is_usual(self) -> bool:
        return self.black == 0 and self.white in _WHITES

    def applied_to(self, images: NDArray[Any]) -> NDArray[Any]:
        """Each picture on this scale, judged by its own type and values alone."""
        if not self.is_usual:
            self._check(images)
            return images
        if images.dtype == np.uint8 and self.white == 255:
            return images
        peaks = _extreme(np.fmax, images)
        gains = self.white / self._white_of(images, peaks)
        if (gains == 1).all():
            return images
        if (gains < 1).all() and (gains * peaks).max() < min((self.dimmest or np.inf) / 2, self.white / 8):
            raise self._misfit(images, peaks.max())  # As 12 bits are, in a file of 16.
        return np.asarray(np.multiply(images, gains.reshape(-1, *[1] * (images.ndim - 1)), dtype=np.float32))

    def _white_of(self, images: NDArray[Any], peaks: NDArray[np.float64]) -> NDArray[np.float64]:
        if images.dtype == np.uint8:  # Bytes of 0 and 1 are a mask to a model of that scale.
            return np.where((peaks <= 1) & (self.white == 1), 1.0, 255.0)
        if images.dtype == np.uint16 and self.white == 65535:
            return np.full(len(images), self.white)
        # The mean of the lit pixels, unlike the peak, is not swayed by a few bright ones.
        axes, is_lit = tuple(range(1, images.ndim)), images > 0
        light = images.sum(axes, np.float64, where=is_lit) / np.maximum(is_lit.sum(axes), 1)
        is_deep = (peaks > _OVERSHOOT * 255) & (light > 255 / 2)
        is_unit = (peaks <= _OVERSHOOT) | (light <= _OVERSHOOT)
        # Whole numbers are never fractions of white, unless they are a mask to a model of that scale.
        whites = np.select([is_deep, is_unit & (images.dtype.kind in "fb" or self.white == 1)], [65535.0, 1.0], 255.0)
        is_as_dim_as_training = (whites < self.white) & (peaks >= (self.dimmest or np.inf) / 2)
        return np.where(is_as_dim_as_training | ~(peaks > 0), self.white, whites)

    def _check(self, images: NDArray[Any]) -> None:
        """A model on a scale of its own cannot convert pictures, but it can tell when they are far off."""
        width, peak, dimmest = self.white - self.black, float(np.fmax.reduce(images, None)), self.dimmest or 0
        too_bright = images.dtype.kind == "u" and peak > self.white + 4 * width
        bytes_for_more = images.dtype == np.uint8 and dimmest > _OVERSHOOT * 255
        fractions_for_more = images.dtype.kind == "f" and 0 < peak <= 1 and dimmest > 4 * _OVERSHOOT
        if too_bright or bytes_for_more or fractions_for_more:
            raise self._misfit(images, peak)

    def _misfit(self, images: NDArray[Any], peak: float) -> InputError:
        return InputError(
            f"The model was trained on pixels from {self.black:g} to {self.white:g}, but these are "
            f"{images.dtype} and reach {peak:g}. Scale them as the training pictures were."
        )


def _extreme(function: np.ufunc, images: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(function.reduce(images, tuple(range(1, images.ndim))), np.float64)


def on_paper(colours: NDArray[Any], opacity: NDArray[Any], white: float) -> NDArray[np.float32]:
    """One picture laid on white or, if it is white ink and nothing else, on black. `opacity` is from 0 to 1."""
    opacity = np.broadcast_to(opacity, colours.shape)
    is_white_ink = opacity.min() < 0.5 and colours[opacity > 0].min(initial=white) > 0.9 * white and opacity.any()
    return np.asarray(colours * opacity + (0 if is_white_ink else white) * (1 - opacity), np.float32)
