"""ECoG while faces and houses are shown, in MATLAB files."""

from abc import abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from autobayes import Samples, fetch_zip, windows_at

from .recordings import Recordings

_LENGTH = 400
_SHORTEST_STIMULUS = 50


class _Faces(Recordings):
    credit = "Miller 2019"
    url = "https://stacks.stanford.edu/file/druid:zk881ps0522/"
    archive: ClassVar[str]
    most_channels: ClassVar[int]

    @abstractmethod
    def classes(self, stimuli: NDArray[Any], content: dict[str, Any]) -> NDArray[Any]:
        """For each stimulus, 1 for a house, 2 for a face and 0 for neither."""

    def download(self, folder: Path) -> None:
        fetch_zip(folder, self.url, [self.archive])

    def read(self, path: Path) -> Samples:
        from scipy.io import loadmat

        content = loadmat(path)
        stimulus = content["stim"].ravel().astype(int)
        starts = np.flatnonzero(np.diff(stimulus, prepend=-1))
        classes = self.classes(stimulus[starts], content)
        lasting = np.diff(starts, append=len(stimulus)) >= _SHORTEST_STIMULUS
        kept = (classes > 0) & lasting & (starts + _LENGTH <= len(stimulus))
        columns = {"label": np.where(classes[kept] == 1, "house", "face"), "subject": path.name.partition("_")[0]}
        return Samples(windows_at(content["data"][:, : self.most_channels], starts[kept], _LENGTH), columns, rate=1000)

    def harmonise(self, recordings: dict[Path, Samples]) -> dict[Path, Samples]:
        """Patients have different electrodes, so each keeps as many of the first as all of them have."""
        common = min(samples.x.shape[1] for samples in recordings.values())
        return {path: replace(samples, x=np.asarray(samples.x)[:, :common]) for path, samples in recordings.items()}


class FacesBasic(_Faces):
    description = "31 channels of ECoG at 1000 Hz in 400 ms trials, face or house"
    pattern, archive = "*_faceshouses.mat", "faces_basic.zip"
    n_subjects, most_channels = 14, 31

    def classes(self, stimuli: NDArray[Any], content: dict[str, Any]) -> NDArray[Any]:
        return np.where(stimuli <= 100, (stimuli + 49) // 50, 0)


class FacesNoisy(_Faces):
    description = "39 channels of ECoG at 1000 Hz in 400 ms trials, face or house under visual noise"
    pattern, archive = "*_fhnoisy.mat", "faces_noise.zip"
    n_subjects, most_channels = 7, 39

    def classes(self, stimuli: NDArray[Any], content: dict[str, Any]) -> NDArray[Any]:
        return np.asarray(np.r_[0, content["tr_fh"].ravel()][stimuli])
