"""PhysioNet's EEG motor imagery, in EDF files."""

import warnings
from pathlib import Path

import numpy as np

from autobayes import Samples, fetch, require, windows_at

from .recordings import Recordings

_CLASSES = dict.fromkeys((4, 8, 12), ("left fist", "right fist")) | dict.fromkeys(
    (6, 10, 14), ("both fists", "both feet")
)
_OTHER_RATE = (88, 92, 100)
_LENGTH = 480


class MotorImagery(Recordings):
    description = "64 channels of EEG at 160 Hz in 3 s trials, four imagined movements"
    credit = "Schalk et al. 2004, PhysioNet"
    nuisances = ("subject", "run")
    pattern = "S[0-9][0-9][0-9]R[0-9][0-9].edf"
    n_subjects = 106
    url = "https://physionet.org/files/eegmmidb/1.0.0/"

    def download(self, folder: Path) -> None:
        subjects = [f"S{n:03}" for n in range(1, 110) if n not in _OTHER_RATE]
        fetch(folder, self.url, {f"{s}/{s}R{run:02}.edf": None for s in subjects for run in _CLASSES})

    def files(self, folder: Path) -> list[Path]:
        return [path for path in super().files(folder) if int(path.stem[-2:]) in _CLASSES]

    def read(self, path: Path) -> Samples | None:
        subject, run = int(path.stem[1:4]), int(path.stem[-2:])
        if subject in _OTHER_RATE:
            return None
        with warnings.catch_warnings(action="ignore"):
            # MNE would read what is left of a truncated file, with only a warning.
            warnings.filterwarnings("error", "Number of records from the header does not match")
            raw = require("mne", "signals").io.read_raw_edf(path, preload=True, verbose="warning")
        rate, cues = raw.info["sfreq"], raw.annotations
        starts = np.round(cues.onset * rate).astype(int)
        kept = np.isin(cues.description, ("T1", "T2")) & (starts + _LENGTH <= raw.n_times)
        labels = [_CLASSES[run][cue == "T2"] for cue in cues.description[kept]]
        return Samples(
            windows_at(raw.get_data(units="uV").T, starts[kept], _LENGTH),
            {"label": labels, "subject": subject, "run": run},
            rate=rate,
            channels=tuple(name.rstrip(".") for name in raw.ch_names),
        )
