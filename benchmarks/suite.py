"""Accuracy on unseen groups, beside the search's own estimate: one default search for each test fold."""

import argparse
import time

import numpy as np

from autobayes import AutoBayesClassifier
from benchmarks.protocol import FOLDS, load, print_row, test_rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--budget", default="60s")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", help="a folder in which to keep the runs")
    arguments = parser.parse_args()
    print("| Set | Fold | Accuracy | Estimate | Trials | Seconds |\n|---|---|---|---|---|---|")
    for name in arguments.sets:
        x, y, s = load(name)
        rows = []
        for fold in FOLDS:
            test, start = test_rows(s, fold), time.monotonic()
            out = arguments.keep and f"{arguments.keep}/{name}-{fold}"
            model = AutoBayesClassifier(budget=arguments.budget, random_state=arguments.seed, out=out)
            model.fit(x[~test], y[~test], nuisance=s[~test])
            seconds = time.monotonic() - start
            rows.append(
                [100 * model.score(x[test], y[test]), 100 * model.estimate_.accuracy, model.summary_.trials, seconds]
            )
            print_row(name, fold, rows[-1])
        print_row(name, "mean", np.mean(rows, 0))


if __name__ == "__main__":
    main()
