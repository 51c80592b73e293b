"""The suite's data sets and their test folds."""

import numpy as np
from scipy import signal

from autobayes.data.building import Roles, build_dataset
from autobayes.data.named import DATASETS, dataset_folder
from autobayes.data.samples import Samples

FOLDS = range(5)
REFERENCE = {
    "stress": 70.6,
    "vowel": 64.5,
    "gas_drift": 92.3,
    "watch": 88.4,
    "ninapro": 38.2,
    "mi": 80.4,
    "hapt": 97.0,
    "sleep_watch": 73.4,
    "mitbih_beats": 93.7,
    "heart_hospitals": 76.9,
    "prenatal_care": 70.6,
    "hillenbrand_vowels": 94.0,
}
"""Accuracy of each set's best peer, which docs/benchmarks.md describes. These are given, and not measured here."""
SETS = tuple(REFERENCE)
OUT_OF_SIGHT = ("mi", "sleep_watch", "prenatal_care", "hillenbrand_vowels")
"""They have no say in the members, the portfolio or the ensemble's rules."""
OF_GROUPS = ("parkinsons_voice", "musk2", "anuran_calls")
"""With one label for each group."""
OF_NUMBERS = ("parkinsons_updrs", "london_exam", "radon", "battery_rul")


def load(name):
    """The raw arrays: measurements, labels and groups."""
    if name == "ninapro":
        samples = DATASETS.get(name)().load(dataset_folder(name), "train")
        return samples.x, samples.columns["label"].astype(int), samples.columns["subject"].astype(int)
    if name == "mi-8-30":
        x, y, s = load("mi")
        return signal.sosfiltfilt(signal.butter(4, (8, 30), "band", fs=160, output="sos"), x).astype(np.float32), y, s
    with np.load(dataset_folder("suite") / f"{name}.npz") as file:
        return file["x"], file["y"], file["s"]


def dataset(name):
    if name == "qmnist":
        return build_dataset(DATASETS.get(name)().load(dataset_folder(name), "train"), Roles("digit", ["writer_id"]))
    x, y, s = load(name)
    return build_dataset(
        Samples(x, {"y": y, "s": s}), Roles("y", ["s"], task="regression" if name in OF_NUMBERS else None)
    )


def test_rows(s, fold):
    """The group of rank r is in test fold r mod 5."""
    return np.unique(s, return_inverse=True)[1] % len(FOLDS) == fold


def print_row(name, fold, values):
    print(f"| {name} | {fold} | {' | '.join(f'{value:.1f}' for value in values)} |", flush=True)


def markdown(headings, rows):
    def text(cell):
        return cell if isinstance(cell, str) else "" if np.isnan(cell) else f"{cell:.1f}"

    lines = ["| " + " | ".join(map(text, row)) + " |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])
