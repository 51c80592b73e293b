"""Accuracy on unseen groups, beside the search's own estimate: one default search for each test fold."""

import argparse
import time

import numpy as np

from autobayes import AutoBayesClassifier
from benchmarks.protocol import FOLDS, load, print_row, test_rows


def adapted_accuracy(model, x, y, s, calibrations):
    """Each group is predicted whole, after adapting to each of the sets of its rows that `calibrations` gives."""
    right = 0
    for group in np.unique(s):
        rows = np.flatnonzero(s == group)
        right += len(rows) * np.mean([model.adapt(x[some]).score(x[rows], y[rows]) for some in calibrations(rows)])
    return right / len(y)


def measure(model, x, y, s):
    rng = np.random.default_rng(0)
    found = {"Row-wise": model.score(x, y), "Estimate": model.estimate_.accuracy}
    if model.summary_.adapted:
        found["Adapted"] = adapted_accuracy(model, x, y, s, lambda rows: [rows])
        found["Its estimate"] = model.summary_.adapted.estimate.accuracy
        for title, calibrations in {
            "One class": lambda rows: [rows[y[rows] == c] for c in np.unique(y[rows])[:4]],
            "20 random rows": lambda rows: [rng.choice(rows, 20) for _ in range(2)],
            "First 20 rows": lambda rows: [rows[:20]],
        }.items():
            found[title] = adapted_accuracy(model, x, y, s, calibrations)
    return {title: 100 * value for title, value in found.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--budget", default="60s")
    parser.add_argument("--trials", type=int)
    parser.add_argument("--adapt", action="store_true")
    parser.add_argument("--scale", type=float, default=1, help="multiply the measurements by this")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folds", type=int, nargs="+", default=FOLDS)
    parser.add_argument("--keep", help="a folder in which to keep the runs")
    arguments = parser.parse_args()
    options = {name: getattr(arguments, name) for name in ("budget", "trials", "adapt")}
    for name in arguments.sets:
        x, y, s = load(name)
        x, rows = x * np.float32(arguments.scale), []
        for fold in arguments.folds:
            test, start = test_rows(s, fold), time.monotonic()
            out = arguments.keep and f"{arguments.keep}/{name}-{fold}"
            model = AutoBayesClassifier(random_state=arguments.seed, out=out, **options)
            model.fit(x[~test], y[~test], nuisance=s[~test])
            spent = {"Trials": model.summary_.trials, "Seconds": time.monotonic() - start}
            found = measure(model, x[test], y[test], s[test]) | spent
            if not rows:
                print(f"\n| Set | Fold | {' | '.join(found)} |\n|---|---|{'---|' * len(found)}")
            rows.append(list(found.values()))
            print_row(name, fold, rows[-1])
        print_row(name, "mean", np.mean(rows, 0))


if __name__ == "__main__":
    main()
