"""EEG under rapid serial visual presentation. Its native layout is not documented, so it is read from arrays."""

from pathlib import Path

import numpy as np

from autobayes import InputError, Samples

from .recordings import Recordings

_SHAPE = (16, 128)
_KEYS = {"y": "label", "s": "subject", "subject": "subject", "session": "session"}


class RSVP(Recordings):
    description = "16 channels of EEG in trials of 128 samples, from your own .npz files"
    credit = "Northeastern University"
    pattern = "*.npz"
    n_subjects = 10

    def download(self, folder: Path) -> None:
        raise InputError(
            f"Get this set from http://hdl.handle.net/2047/D20294523, and save it in {folder} as an .npz file "
            "with x of shape (n, 16, 128), y, subject and, if you have it, session."
        )

    def read(self, path: Path) -> Samples:
        with np.load(path, allow_pickle=False) as file:
            x, columns = file["x"], {name: file[key] for key, name in _KEYS.items() if key in file}
        if x.shape[1:] != _SHAPE:
            raise InputError(f"x in {path} has shape {x.shape}; it must be (n, 16, 128), with time last.")
        if not {"label", "subject"} <= columns.keys() or any(len(values) != len(x) for values in columns.values()):
            raise InputError(f"{path} needs the arrays y and subject, each with a value for every row of x.")
        return Samples(x, columns)
