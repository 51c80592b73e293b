"""The scale of a model's pixels, and how a picture on another scale is brought to it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from autobayes.errors import InputError

_WHITES = (1, 255, 65535)
"""Of floats, of bytes and of 16 bits."""
_HEADROOM = {1: 8.0, 255: 512.0, 65535: np.inf}
"""Noise and resampling overshoot white. A peak beyond this belongs to the next scale."""


class PixelScale(BaseModel, frozen=True):
    black: float
    white: float
    dimmest: float | None = None
    """The lowest peak of any training picture that was not all black."""

    @classmethod
    def of(cls, images: NDArray[Any]) -> "PixelScale":
        """0 to 1, 255 or 65,535 where the values fit, and otherwise their own ends."""
        peaks = _extreme(np.fmax, images)
        low, high = float(np.fmin.reduce(images, None)), float(np.fmax.reduce(peaks))
        dimmest = float(peaks[peaks > 0].min()) if high > 0 else None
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
        gains = self.white / self._white_of(images)
        if (gains == 1).all():
            return images
        return np.asarray(np.multiply(images, gains.reshape(-1, *[1] * (images.ndim - 1)), dtype=np.float32))

    def _white_of(self, images: NDArray[Any]) -> NDArray[np.float64]:
        peaks = _extreme(np.fmax, images)
        if images.dtype == np.uint8:  # Bytes of 0 and 1 are a mask to a model of that scale.
            return np.where((peaks <= 1) & (self.white == 1), 1.0, 255.0)
        whites = np.select([peaks <= 1, peaks <= _HEADROOM[255]], [1.0, 255.0], 65535.0)
        if images.dtype.kind in "iu":  # Whole numbers are never fractions of white, and 16 bits may be dark.
            whites = np.where(
                peaks > 255, 65535.0, 65535.0 if images.dtype == np.uint16 and self.white == 65535 else 255.0
            )
        as_trained = (peaks <= _HEADROOM[int(self.white)]) & (peaks >= (self.dimmest or np.inf) / 2)
        return np.where(as_trained | ~(peaks > 0) | (peaks <= _HEADROOM[1]) & (self.white == 1), self.white, whites)

    def _check(self, images: NDArray[Any]) -> None:
        """A model on a scale of its own cannot convert pictures, but it can tell when they are far off."""
        width, peak = self.white - self.black, float(np.fmax.reduce(images, None))
        too_bright = images.dtype.kind == "u" and peak > self.white + 4 * width
        too_dark = images.dtype == np.uint8 and (self.dimmest or 0) > 2 * 255
        if too_bright or too_dark or (0 < peak <= 1 and (self.dimmest or 0) > _HEADROOM[1]):
            raise InputError(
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
