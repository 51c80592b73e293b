"""Wrist recordings under four kinds of stress, in WFDB files."""

from pathlib import Path

import numpy as np

from autobayes import Samples, fetch, require

from .recordings import Recordings, number_in

_STATES = ("Relax", "PhysicalStress", "CognitiveStress", "EmotionalStress")
_SECONDS = 300


class Stress(Recordings):
    description = "Motion, temperature, EDA, SpO2 and heart rate at 1 Hz, in four states"
    credit = "Birjandtalab et al. 2016, PhysioNet"
    pattern = "Subject*_AccTempEDA.hea"
    n_subjects = 20
    url = "https://physionet.org/files/noneeg/1.0.0/"

    def download(self, folder: Path) -> None:
        endings = ("SpO2HR.dat", "SpO2HR.hea", "AccTempEDA.atr", "AccTempEDA.dat", "AccTempEDA.hea")
        fetch(folder, self.url, {f"Subject{n + 1}_{end}": None for n in range(self.n_subjects) for end in endings})

    def read(self, path: Path) -> Samples:
        wfdb, name = require("wfdb", "signals"), str(path.with_suffix(""))
        names = name, name.removesuffix("AccTempEDA") + "SpO2HR"
        fast, slow = (wfdb.read_record(each, layout="uniform").to_legacy_record() for each in names)
        marks, rate = wfdb.read_annotations(name, annotator="atr"), int(fast.fs)
        seconds = min(fast.sig_len // rate, slow.sig_len)
        x = np.hstack([fast.p_signal[: seconds * rate].reshape(seconds, rate, -1).mean(1), slow.p_signal[:seconds]])
        edges = [*(marks.sample // rate), seconds]
        rows: list[int] = []
        labels: list[str] = []
        for state in _STATES:
            stages = [range(edges[i], edges[i + 1]) for i, note in enumerate(marks.aux_note) if note == state]
            # Relax comes four times. The first, short EmotionalStress is only the instructions.
            stage = (stages[0] if state == "Relax" else max(stages, key=len))[:_SECONDS]
            rows += stage
            labels += [state] * len(stage)
        columns = {"label": labels, "subject": number_in(path.name.partition("_")[0])}
        return Samples(x[rows], columns, channels=(*fast.sig_name, *slow.sig_name))
