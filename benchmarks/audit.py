"""What the audit changes on each set of the suite, what that costs in accuracy, and how long it takes."""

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

SIZES = [(scale.table, size) for size in ((1000, 10, 3), (10**6, 50, 200), (10**7, 10, 2000), (2000, 50_000, 20))]
SIZES += [(scale.table, (100_000, 20, 5000)), (scale.eeg, (9540, 64, 106))]


def audited(x, y, s):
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
        return build_dataset(Samples(x, {"y": y, "s": s}), Roles("y", ["s"])), sum(spent)


def accuracy(x, y, s, budget, keep):
    found = []
    for test in (test_rows(s, fold) for fold in FOLDS):
        with warnings.catch_warnings(action="ignore"):
            model = autobayes.AutoBayesClassifier(budget=budget, keep=keep).fit(x[~test], y[~test], s[~test])
        found.append(model.score(x[test], y[test]))
    return 100 * np.mean(found)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=float, default=20)
    budget, rows = parser.parse_args().budget, []
    for name in sorted(path.stem for path in dataset_folder("suite").glob("*.npz")):
        x, y, s = load(name)
        is_number = len(np.unique(y)) > 20  # Only the warnings depend on the label, so its halves stand in.
        data, seconds = audited(x, y > np.median(y) if is_number else y, s)
        clocks = [i for i in range(x.shape[1]) if str(i) not in data.schema.places]
        changes = [len(np.unique(s)) - len(data.nuisances[0].levels), len(y) - len(data.y), len(clocks)]
        keeps = ([], [*clocks, "copies", "s"]) if any(changes) and not is_number else ()
        scores = [accuracy(x, y, s, budget, keep) for keep in keeps] or [np.nan] * 2
        rows.append([name, *map(str, changes), *scores, f"{seconds:.3f}"])
    print(markdown(["Set", "Groups merged", "Rows left out", "Clocks", "Accuracy", "Overruled", "Seconds"], rows))
    rows = [[str(size), f"{audited(**make(*size))[1]:.2f}"] for make, size in SIZES]
    print(markdown(["Rows, columns or channels, groups", "Seconds"], rows))


if __name__ == "__main__":
    main()
