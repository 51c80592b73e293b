"""One search on one test fold, through the command line, so that start-up counts."""

import subprocess
import sys
import time

import numpy as np
import safetensors.torch

import autobayes
from autobayes.features.cache import FeatureCache
from autobayes.learners.learner import Recipe
from autobayes.learners.trial import TrialWeights
from autobayes.store.database import TrialStore
from benchmarks.protocol import load, test_rows

SPACES = {"autobayes": "{}", "only_a": "{graphs: [A], settings: {augmentation.offset: false}}"}
"""The second is the ablation: the same search, but with no other graph and no use of the nuisance."""


def searched(run, *words):
    """The model, and the seconds that the whole command took."""
    start, command = time.monotonic(), [sys.executable, "-m", "autobayes", "search", "--out", run, *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:])
    seconds = time.monotonic() - start
    return autobayes.load(run), seconds


def best_trial_accuracy(model, run, x, y):
    trial, predictor = next(trial for trial in model.trials_ if not trial.adaptive), model.predictor_
    weights = TrialWeights.from_flat(
        safetensors.torch.load(TrialStore(run / "trials.sqlite").tensors(trial.id, "weights"))
    )
    fitted = Recipe.model_validate(trial.recipe).load(
        predictor.manifest.task, weights.shipped, predictor.manifest.n_folds
    )
    return (model.classes_[fitted.predict(FeatureCache(predictor.encode(x))).mean(0).argmax(1)] == y).mean()


def run_ours(cell, scratch):
    x, y, s = load(cell.set)
    test = test_rows(s, cell.fold)
    np.savez(scratch / "train.npz", x=x[~test], y=y[~test], s=s[~test])
    (scratch / "space.yaml").write_text(SPACES[cell.system])
    options = ["--nuisance", "s", "--budget", cell.budget, "--seed", cell.seed, "--space", scratch / "space.yaml"]
    model, seconds = searched(scratch / "run", scratch / "train.npz", *options, *["--adapt"] * cell.adapted)
    x, y, s, summary = x[test], y[test], s[test], model.summary_
    is_right, (low, high) = model.predict(x) == y, model.estimate_.group_range
    found = {
        "accuracy": is_right.mean(),
        "estimate": model.estimate_.accuracy,
        "best_trial": best_trial_accuracy(model, scratch / "run", x, y),
        "groups": len(np.unique(s)),
        "groups_in_range": sum(low <= is_right[s == group].mean() <= high for group in np.unique(s)),
        "flagged": model.is_ood(x).mean(),
        "trials": summary.trials,
        "seconds": seconds,
    }
    if summary.adapted:
        found |= {
            "rowwise": found["accuracy"],
            "rowwise_estimate": found["estimate"],
            "estimate": summary.adapted.estimate.accuracy,
            "accuracy": sum((model.adapt(x[s == g]).predict(x[s == g]) == y[s == g]).sum() for g in np.unique(s))
            / len(y),
        }
    return {name: float(value) for name, value in found.items()}
