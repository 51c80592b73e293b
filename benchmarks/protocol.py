"""The suite's data sets and their test folds."""

import numpy as np
from scipy import signal

from autobayes.data.named import DATASETS, dataset_folder

FOLDS = range(5)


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


def test_rows(s, fold):
    """The group of rank r is in test fold r mod 5."""
    return np.unique(s, return_inverse=True)[1] % len(FOLDS) == fold


def print_row(name, fold, values):
    print(f"| {name} | {fold} | {' | '.join(f'{value:.1f}' for value in values)} |", flush=True)
