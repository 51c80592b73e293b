"""MNIST, and QMNIST: the same digits with the identity of each writer."""

import gzip
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autobayes import DataSource, InputError, Part, Samples, fetch

_FILES = {
    "train": {
        "qmnist-train-images-idx3-ubyte.gz": "md5:ed72d4157d28c017586c42bc6afe6370",
        "qmnist-train-labels-idx2-int.gz": "md5:0058f8dd561b90ffdd0f734c6a30e5e4",
    },
    "test": {
        "qmnist-test-images-idx3-ubyte.gz": "md5:1394631089c404de565df7b7aeaf9412",
        "qmnist-test-labels-idx2-int.gz": "md5:5b5b05890a5e13444e108efe57b788aa",
    },
}


class QMNIST(DataSource):
    description = "Handwritten digits, 28 x 28; the test part has other writers"
    credit = "Yadav and Bottou 2019; LeCun, Cortes and Burges"
    label = "digit"
    nuisances = ("writer_id",)
    has_test_part = True
    url = "https://raw.githubusercontent.com/facebookresearch/qmnist/master/"

    def load(self, folder: Path, part: Part) -> Samples:
        images, labels = map(read_idx, fetch(folder, self.url, _FILES[part]))
        if images.ndim != 3 or labels.shape != (len(images), 8):
            raise InputError(
                f"The {part} files in {folder} do not match: images {images.shape}, labels {labels.shape}."
            )
        labels = labels.astype(np.int64)
        return Samples(images, {"digit": labels[:, 0], "writer_id": labels[:, 2]})

    def is_present(self, folder: Path) -> bool:
        return all((folder / name).is_file() for name in _FILES["train"])


class MNIST(DataSource):
    description = "Handwritten digits, 28 x 28"
    credit = "LeCun, Cortes and Burges"
    label = "digit"
    has_test_part = True
    url = "https://ossci-datasets.s3.amazonaws.com/mnist/"

    def load(self, folder: Path, part: Part) -> Samples:
        """Test images that were put in place without their labels can still serve as unusual rows."""
        prefix, checksum = ("t10k", "md5:9fb629c4189551a2d022fa330f9573f3") if part == "test" else ("train", None)
        images, labels = f"{prefix}-images-idx3-ubyte.gz", f"{prefix}-labels-idx1-ubyte.gz"
        if part == "test" and (folder / images).is_file() and not (folder / labels).is_file():
            return Samples(read_idx(folder / images))
        x, y = map(read_idx, fetch(folder, self.url, {images: checksum, labels: None}))
        return Samples(x, {"digit": y})


def read_idx(path: Path) -> NDArray[Any]:
    """A gzipped IDX array of bytes or 32-bit integers."""
    try:
        content = gzip.decompress(path.read_bytes())
        dtype, axes = {b"\0\0\x08": "u1", b"\0\0\x0c": ">i4"}[content[:3]], content[3]
        shape = np.frombuffer(content, ">u4", axes, offset=4)
        return np.frombuffer(content, dtype, offset=4 + 4 * axes).reshape(shape).copy()
    except (OSError, EOFError, LookupError, ValueError, zlib.error):
        raise InputError(f"{path} is not a whole gzipped IDX file. Delete it, and it is fetched again.") from None
