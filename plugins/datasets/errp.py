"""Error-related potentials in a spelling task, in CSV files."""

from pathlib import Path

import numpy as np
import pandas as pd

from autobayes import InputError, Samples, windows_at

from .recordings import Recordings

_LENGTH = 250


class ErrP(Recordings):
    description = "56 channels of EEG at 200 Hz after correct (1) or wrong (0) feedback"
    credit = "Inria BCI Challenge, Kaggle"
    nuisances = ("subject", "session")
    pattern = "Data_S*_Sess*.csv"
    n_subjects = 16

    def download(self, folder: Path) -> None:
        raise InputError(
            "This set needs a login. Get train.zip and TrainLabels.csv from "
            f"https://www.kaggle.com/c/inria-bci-challenge, and unpack them in {folder}."
        )

    def files(self, folder: Path) -> list[Path]:
        return [path for path in super().files(folder) if path.parent.name != "test"]  # Those have no labels.

    def read(self, path: Path) -> Samples:
        places = [folder / "TrainLabels.csv" for folder in path.parents[:2]]
        if not (label_file := next(filter(Path.exists, places), None)):
            raise InputError(f"{places[1]} is missing. It holds the labels of {path.name}.")
        recording = path.stem.removeprefix("Data_")
        labels = (
            pd.read_csv(label_file, index_col="IdFeedBack")["Prediction"].filter(like=f"{recording}_FB").sort_index()
        )
        table = pd.read_csv(path)
        starts = np.flatnonzero(table.pop("FeedBackEvent") == 1)
        if len(starts) != len(labels) or (starts + _LENGTH > len(table)).any():
            raise InputError(f"{path} is cut short, or {label_file} is: they do not hold the same whole trials.")
        eeg = table.drop(columns=["Time", "EOG"]).rename(columns={"P08": "PO8"})
        subject, session = recording.split("_")
        columns = {"label": labels.to_numpy(), "subject": subject, "session": session}
        return Samples(windows_at(eeg.to_numpy(), starts, _LENGTH), columns, rate=200, channels=tuple(eeg.columns))
