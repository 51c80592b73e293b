"""Colour images on which detectors are usually judged: CIFAR-10, SVHN and the Describable Textures."""

import io
import pickle
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any, ClassVar

import numpy as np

from autobayes import DataSource, InputError, Part, Samples, fetch, reading

_TEXTURE_SIDE = 64


class _Archive(DataSource):
    label = "label"
    url: ClassVar[str]
    archive: ClassVar[dict[str, str]]

    def is_present(self, folder: Path) -> bool:
        return all((folder / name).is_file() for name in self.archive)

    def members(self, path: Path) -> Iterator[tuple[PurePosixPath, IO[bytes]]]:
        """Nothing is unpacked to disk."""
        with tarfile.open(path) as archive:
            for member in archive:
                if member.isfile() and (file := archive.extractfile(member)):
                    yield PurePosixPath(member.name), file


class _ArraysOnly(pickle.Unpickler):
    """CIFAR-10 is published as pickles, which could otherwise run any code."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {"_reconstruct": np.empty(0).__reduce__()[0], "ndarray": np.ndarray, "dtype": np.dtype}
        if not module.startswith("numpy") or name not in allowed:
            raise pickle.UnpicklingError(f"it holds a {module}.{name}, not just arrays")
        return allowed[name]


class CIFAR10(_Archive):
    description = "Photographs of ten kinds of object, 32 x 32"
    credit = "Krizhevsky 2009"
    has_test_part = True
    url = "https://www.cs.toronto.edu/~kriz/"
    archive: ClassVar[dict[str, str]] = {"cifar-10-python.tar.gz": "md5:c58f30108f718f92721af3b95e74349a"}

    def load(self, folder: Path, part: Part) -> Samples:
        (path,), wanted = fetch(folder, self.url, self.archive), "data_batch" if part == "train" else "test_batch"
        with reading(path):
            found = {
                name.name: _ArraysOnly(file, encoding="latin1").load()
                for name, file in self.members(path)
                if name.name.startswith((wanted, "batches.meta"))
            }
            names = np.array(found.pop("batches.meta")["label_names"])
            batches = [found[name] for name in sorted(found)]
            x = np.concatenate([batch["data"] for batch in batches]).reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
            return Samples(x, {"label": names[np.concatenate([batch["labels"] for batch in batches])]})


class SVHN(DataSource):
    description = "Digits of house numbers, 32 x 32"
    credit = "Netzer et al. 2011; non-commercial use"
    label = "digit"
    has_test_part = True
    url = "http://ufldl.stanford.edu/housenumbers/"

    def load(self, folder: Path, part: Part) -> Samples:
        from scipy.io import loadmat

        checksum = "md5:eb5a983be6a315427106f1b164d9cef3" if part == "test" else None
        (path,) = fetch(folder, self.url, {f"{part}_32x32.mat": checksum})
        with reading(path):
            content = loadmat(path)
            return Samples(np.moveaxis(content["X"], -1, 0), {"digit": content["y"].ravel().astype(int) % 10})


class Textures(_Archive):
    description = "47 describable textures, cut to their central square and scaled to 64 x 64"
    credit = "Cimpoi et al. 2014; research use"
    url = "https://www.robots.ox.ac.uk/~vgg/data/dtd/download/"
    archive: ClassVar[dict[str, str]] = {"dtd-r1.0.1.tar.gz": "md5:fff73e5086ae6bdbea199a49dfb8a4c1"}

    def load(self, folder: Path, part: Part) -> Samples:
        from PIL import Image, ImageOps

        (path,), images = fetch(folder, self.url, self.archive), {}
        with reading(path):
            for name, file in self.members(path):
                if name.suffix == ".jpg" and not name.name.startswith("."):
                    images[name] = np.asarray(
                        ImageOps.fit(Image.open(io.BytesIO(file.read())).convert("RGB"), (_TEXTURE_SIDE,) * 2)
                    )
        if not images:
            raise InputError(f"{path} holds no .jpg files. Delete it, and it is fetched again.")
        names = sorted(images)
        return Samples(np.stack([images[name] for name in names]), {"label": [name.parent.name for name in names]})
