"""Arrays that go to a temporary file once they are large, so that the system can page them out."""

import math
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import torch
from numpy.typing import DTypeLike, NDArray
from torch import Tensor

MOST_IN_MEMORY = 2**29
"""Bytes of one array."""


def cache_folder() -> Path:
    return Path(os.environ.get("AUTOBAYES_CACHE") or platformdirs.user_cache_dir("autobayes"))


def scratch_array(shape: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
    """The file lies in the cache folder, since the usual temporary one may itself be in memory."""
    if math.prod(shape) * np.dtype(dtype).itemsize <= MOST_IN_MEMORY:
        return np.empty(shape, dtype)
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=cache_folder()) as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=tuple(shape)))


def scratch_like(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    if not tensor.is_cpu:
        return tensor.new_empty(shape)
    return torch.from_numpy(scratch_array((*shape[:-1], shape[-1] * tensor.itemsize), np.uint8)).view(tensor.dtype)
