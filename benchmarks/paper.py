"""The `paper` preset: models A to K and the three meta-learners, under a grouped and a random split."""

import argparse
import functools
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy

from autobayes.ensemble.crossfit import CrossFit
from autobayes.search.driver import search
from autobayes.search.settings import SearchSettings
from autobayes.search.space import load_space
from autobayes.search.strategies import choose_strategy
from autobayes.store.database import TrialStore
from autobayes.store.folder import RunFolder
from autobayes.tasks.objective import Objective
from benchmarks.protocol import dataset, markdown

SPACE = load_space("paper")


def column(data, split, budget):
    """Each model's held-out accuracy in its better form, and each meta-learner's, cross-fitted."""
    with tempfile.TemporaryDirectory() as home:
        folder = RunFolder(Path(home, "run"))
        search(data, settings := SearchSettings(space="paper", split=split, budget=budget), folder)
        store = TrialStore(folder.database)
        trials = [trial for trial in store.trials() if trial.status == "finished"]
        stage = "screen" if any(trial.stage == "screen" for trial in trials) else "full"
        trials = {trial.id: trial for trial in trials if trial.stage == stage}
        found = {
            graph: max((t.accuracy for t in trials.values() if t.graph == graph), default=np.nan)
            for graph in SPACE.graphs
        }

        @functools.cache
        def predictions(trial):
            return safetensors.numpy.load(store.tensors(trial, "predictions"))["predictions"].astype(np.float32)

        folds, accuracy = choose_strategy(data, settings).split(data, settings), Objective.of(data.task)
        for learner in SPACE.meta_learners:
            stack = CrossFit(trials, predictions, data.y[folds.rows], folds.block, folds.unit, accuracy, [learner])
            found[learner] = accuracy.score(stack.y, stack.held_out())
    cells = {name: f"{100 * value:.{2 if value > 0.97 else 1}f}".replace("nan", "") for name, value in found.items()}
    steps = np.median([trial.measurements["steps"] for trial in trials.values()])
    return cells | {"Trials": str(len(trials)), "Median steps": f"{steps:,.0f}"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["qmnist", "stress", "ninapro"])
    parser.add_argument("--budget", default="10m")
    arguments = parser.parse_args()
    columns = {}
    for name in arguments.sets:
        data = dataset(name)
        for split in ("group", "random"):
            columns[f"{name}, {split}"] = found = column(data, split, arguments.budget)
    print(markdown(["Model", *columns], [[row, *(values[row] for values in columns.values())] for row in found]))


if __name__ == "__main__":
    main()
