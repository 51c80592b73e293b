"""Bring foreign images to the size, channels and scale of a model's own."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from autobayes.data.measurements import array_modality, as_measurements, channels_first
from autobayes.data.pixels import PixelScale, on_paper
from autobayes.data.schema import Schema
from autobayes.errors import InputError

_LUMA = torch.tensor([0.299, 0.587, 0.114])
_CELLS_AT_ONCE = 2**24


def converted(x: Any, schema: Schema) -> NDArray[Any]:
    """Unlike a prediction, a comparison also stretches bytes over a scale that follows no convention."""
    array, scale = np.asarray(as_measurements(x)), schema.pixels
    if array.ndim < 3 or array.dtype.kind not in "biuf":
        raise InputError(f"The model reads images, but these rows have shape {array.shape[1:]}.")
    array_modality(array, "image")
    assert scale
    if array.dtype == np.uint8 and not scale.is_usual:
        array = scale.black + array * np.float32((scale.white - scale.black) / 255)
    if array.shape[1:] == schema.given_shape:
        return array
    result = np.empty((len(array), *schema.given_shape), np.float32)
    step = 1 + _CELLS_AT_ONCE // array[0].size
    for start in range(0, len(array), step):
        target = channels_first(result[start : start + step])
        images = _with_channels(scale.applied_to(channels_first(array[start : start + step])), target.shape[1], scale)
        target[:] = functional.interpolate(images, target.shape[2:], mode="bilinear", antialias=True).numpy()
    return result


def _with_channels(array: NDArray[Any], channels: int, scale: PixelScale) -> torch.Tensor:
    if array.shape[1] == 4 and channels in (1, 3):  # The fourth is opacity.
        array = np.stack([on_paper(image[:3], image[3:] / scale.white, scale.white) for image in array])
    images = torch.tensor(array.astype(np.float32))
    if images.shape[1] in (1, channels):
        return images.expand(-1, channels, -1, -1)
    if (images.shape[1], channels) == (3, 1):
        return (images * _LUMA[:, None, None]).sum(1, keepdim=True)
    raise InputError(f"The model reads images of {channels} channels, which {images.shape[1]} cannot be turned into.")
