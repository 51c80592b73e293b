"""Bring foreign images to the size, channels and scale of a model's own."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from autobayes.data.schema import Schema, array_modality, as_measurements, channels_first, pixel_range
from autobayes.errors import InputError

_LUMA = torch.tensor([0.299, 0.587, 0.114])
_USUAL_RANGES = ((0, 1), (0, 255))
_CELLS_AT_ONCE = 2**24


def converted(x: Any, schema: Schema) -> NDArray[Any]:
    """Floats that follow no usual convention, or meet a model that follows none, are taken to be in its units."""
    array = np.asarray(as_measurements(x))
    if array.ndim < 3 or array.dtype.kind not in "biuf":
        raise InputError(f"The model reads images, but these rows have shape {array.shape[1:]}.")
    array_modality(array, "image")
    assert schema.pixels
    own, theirs = schema.pixels, pixel_range(array)
    if array.dtype != np.uint8 and not (own in _USUAL_RANGES and theirs in _USUAL_RANGES):
        theirs = own
    if array.shape[1:] == schema.given_shape and own == theirs:
        return array
    result = np.empty((len(array), *schema.given_shape), np.float32)
    step = 1 + _CELLS_AT_ONCE // array[0].size
    for start in range(0, len(array), step):
        target = channels_first(result[start : start + step])
        images = _with_channels(
            torch.tensor(channels_first(array[start : start + step]).astype(np.float32)), target.shape[1]
        )
        images = functional.interpolate(images, target.shape[2:], mode="bilinear", antialias=True)
        target[:] = own[0] + (images.numpy() - theirs[0]) * ((own[1] - own[0]) / (theirs[1] - theirs[0]))
    return result


def _with_channels(images: torch.Tensor, channels: int) -> torch.Tensor:
    if images.shape[1] == 4 and channels in (1, 3):  # The fourth is transparency.
        images = images[:, :3]
    if images.shape[1] in (1, channels):
        return images.expand(-1, channels, -1, -1)
    if (images.shape[1], channels) == (3, 1):
        return (images * _LUMA[:, None, None]).sum(1, keepdim=True)
    raise InputError(f"The model reads images of {channels} channels, which {images.shape[1]} cannot be turned into.")
