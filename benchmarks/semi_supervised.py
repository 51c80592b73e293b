"""With 90% of the labels removed: training on the labelled rows only, always with the rest, and the default."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from autobayes import AutoBayesClassifier
from benchmarks.protocol import FOLDS, load, print_row, test_rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["gas_drift"])
    parser.add_argument("--budget", default="15s")
    arguments = parser.parse_args()
    print("| Set | Fold | Labelled only | Semi-supervised | Default |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        always = Path(folder, "always.yaml")
        always.write_text("settings: {unlabelled: 1}")
        for name in arguments.sets:
            x, y, s = load(name)
            labelled = np.random.default_rng(0).random(len(y)) < 0.1
            sparse, scores = np.where(labelled, y.astype(object), None), []
            for fold in FOLDS:
                test = test_rows(s, fold)
                scores.append([])
                for rows, space in ((~test & labelled, "default"), (~test, always), (~test, "default")):
                    model = AutoBayesClassifier(budget=arguments.budget, space=space)
                    model.fit(x[rows], sparse[rows], nuisance=s[rows])
                    scores[-1].append(100 * model.score(x[test], y[test]))
                print_row(name, fold, scores[-1])
            print_row(name, "mean", np.mean(scores, 0))


if __name__ == "__main__":
    main()
