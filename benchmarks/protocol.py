"""The suite's data sets and their test folds."""

import numpy as np

from autobayes.data.named import dataset_folder

FOLDS = range(5)


def load(name):
    with np.load(dataset_folder("suite") / f"{name}.npz") as file:
        return file["x"], file["y"], file["s"]


def test_rows(s, fold):
    """The group of rank r is in test fold r mod 5."""
    return np.unique(s, return_inverse=True)[1] % len(FOLDS) == fold


def print_row(name, fold, values):
    print(f"| {name} | {fold} | {' | '.join(f'{value:.1f}' for value in values)} |", flush=True)
