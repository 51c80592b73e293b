"""Named data sets: the plugin contract, where their files live, and how they are fetched."""

import os
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import ClassVar, Literal

import platformdirs

from autobayes.data.samples import Samples
from autobayes.errors import InputError, listing, reading
from autobayes.plugin import Plugin
from autobayes.registry import Registry

Part = Literal["train", "test"]


class DataSource(Plugin, ABC):
    """A data set that `--dataset NAME` reads from its own folder."""

    description: ClassVar[str]
    credit: ClassVar[str]
    label: ClassVar[str] = "y"
    nuisances: ClassVar[tuple[str, ...]] = ()
    """The nuisance columns on offer. The first is used when the user names none."""
    has_test_part: ClassVar[bool] = False

    @abstractmethod
    def load(self, folder: Path, part: Part) -> Samples:
        """Read one part, fetching files that `folder` lacks."""

    def is_present(self, folder: Path) -> bool:
        """Whether `load` can work without a download."""
        return folder.is_dir() and any(folder.iterdir())


DATASETS: Registry[DataSource] = Registry("dataset", DataSource)
register_dataset = DATASETS.register


def dataset_folder(name: str, data_dir: Path | None = None) -> Path:
    root = data_dir or os.environ.get("AUTOBAYES_DATA") or platformdirs.user_cache_path("autobayes")
    return Path(root).expanduser() / name


def fetch(folder: Path, base_url: str, checksums: Mapping[str, str | None]) -> list[Path]:
    """The paths of the named files. Absent ones are downloaded and verified; present ones are trusted."""
    absent = [name for name in checksums if not (folder / name).is_file()]
    for i, name in enumerate(absent):
        import pooch

        target = folder / name
        try:
            pooch.retrieve(base_url + name, checksums[name], fname=target.name, path=target.parent, progressbar=True)
        except (OSError, ValueError) as error:
            cause = "its checksum is wrong" if type(error) is ValueError else type(error).__name__
            raise InputError(
                f"Could not download {name} ({cause}). Get {listing(absent[i:])} from {base_url} "
                f"and put them in {folder}, or name another folder with --data-dir."
            ) from None
    return [folder / name for name in checksums]


def fetch_zip(folder: Path, base_url: str, names: Iterable[str]) -> None:
    """Unpack the named archives in `folder`, downloading those that are not there."""
    for path in fetch(folder, base_url, dict.fromkeys(names)):
        with reading(path), zipfile.ZipFile(path) as archive:
            archive.extractall(folder)
