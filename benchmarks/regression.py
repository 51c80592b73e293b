"""The suite's four regression sets, through the command line: the RMSE beside its reference, and the intervals."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.ours import searched
from benchmarks.protocol import FOLDS, load, markdown, test_rows

REFERENCE = {"parkinsons_updrs": 10.60, "london_exam": 0.781, "radon": 0.773, "battery_rul": 55.3}
"""The RMSE of the best of several scikit-learn models, chosen with hindsight. These are given, not measured here."""


def one_fold(name, fold, options):
    x, y, s = load(name)
    test = test_rows(s, fold)
    with tempfile.TemporaryDirectory() as home:
        np.savez(train := Path(home, "train.npz"), x=x[~test], y=y[~test], s=s[~test])
        model, seconds = searched(Path(home, "run"), train, "--nuisance", "s", "--task", "regression", *options)
    errors, (lower, upper) = model.predict(x[test]) - y[test], model.predict_interval(x[test]).T
    inside = (lower <= y[test]) & (y[test] <= upper)
    return np.sqrt(np.mean(errors**2)), model.estimate_.rmse, 100 * inside.mean(), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Any other option goes to `autobayes search`.")
    parser.add_argument("--sets", nargs="+", default=list(REFERENCE))
    parser.add_argument("--budget", default="20")
    arguments, options = parser.parse_known_args()
    rows = []
    for name in arguments.sets:
        found = np.array([one_fold(name, fold, ["--budget", arguments.budget, *options]) for fold in FOLDS])
        rmse, estimate, coverage, _ = found.mean(0)
        figures = [f"{value:.4g}" for value in (REFERENCE[name], rmse, estimate)]
        rows.append([name, *figures, f"{rmse / REFERENCE[name]:.3f}", coverage, found[:, -1].max()])
    print(markdown(["Set", "Reference", "RMSE", "Estimate", "Ratio", "Coverage, %", "Longest, s"], rows))


if __name__ == "__main__":
    main()
