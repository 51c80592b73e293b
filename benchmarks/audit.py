"""What the audit changes on each set of the suite, what that costs in the score, and how long it takes."""

import argparse
import time
import warnings
from contextlib import ExitStack
from unittest import mock

import numpy as np

import autobayes
from autobayes.data.audit.checks import Audit
from autobayes.data.building import Roles, build_dataset
from autobayes.data.named import dataset_folder
from autobayes.data.samples import Samples
from benchmarks import scale
from benchmarks.protocol import FOLDS, load, markdown, test_rows
from benchmarks.regression import REFERENCE

SIZES = [(scale.table, size) for size in ((1000, 10, 3), (10**6, 50, 200), (10**7, 10, 2000), (2000, 50_000, 20))]
SIZES += [(scale.table, (100_000, 20, 5000)), (scale.eeg, (9540, 64, 106))]


def audited(x, y, s, task=None):
    """The data set, and the seconds spent in the audit."""
    spent = []

    def timed(check):
        def run(*arguments):
            start, found = time.perf_counter(), check(*arguments)
            spent.append(time.perf_counter() - start)
            return found

        return run

    with ExitStack() as stack:
        for name in ("ids", "clocks", "rows"):
            stack.enter_context(mock.patch.object(Audit, name, timed(getattr(Audit, name))))
        return build_dataset(Samples(x, {"y": y, "s": s}), Roles("y", ["s"], task=task)), sum(spent)


def held_out_score(x, y, s, budget, keep, task):
    """The accuracy in percent, or the RMSE."""
    found, is_number = [], task.name() == "regression"
    estimator = autobayes.AutoBayesRegressor if is_number else autobayes.AutoBayesClassifier
    for test in (test_rows(s, fold) for fold in FOLDS):
        with warnings.catch_warnings(action="ignore"):
            p = estimator(budget=budget, keep=keep).fit(x[~test], y[~test], s[~test]).predict(x[test])
        found.append(np.sqrt(np.mean((p - y[test]) ** 2)) if is_number else 100 * np.mean(p == y[test]))
    return f"{np.mean(found):.4g}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=float, default=20)
    budget, rows = parser.parse_args().budget, []
    for name in sorted(path.stem for path in dataset_folder("suite").glob("*.npz")):
        x, y, s = load(name)
        data, seconds = audited(x, y, s, "regression" if name in REFERENCE else None)
        clocks = [i for i in range(x.shape[1]) if str(i) not in data.schema.places]
        changes = [len(np.unique(s)) - len(data.nuisances[0].levels), len(y) - len(data.y), len(clocks)]
        keeps = ([], [*clocks, "copies", "s"]) if any(changes) else ()
        scores = [held_out_score(x, y, s, budget, keep, data.task) for keep in keeps] or [np.nan] * 2
        rows.append([name, *map(str, changes), *scores, f"{seconds:.3f}"])
    print(markdown(["Set", "Groups merged", "Rows left out", "Clocks", "Score", "Overruled", "Seconds"], rows))
    rows = [[str(size), f"{audited(**make(*size))[1]:.2f}"] for make, size in SIZES]
    print(markdown(["Rows, columns or channels, groups", "Seconds"], rows))


if __name__ == "__main__":
    main()
