"""Fit one peer and predict: worker.py PEER SECONDS SEED FOLDER. It imports nothing of autobayes."""

import sys
import time
from pathlib import Path

import numpy as np

STARTED = time.monotonic()
_MOST_RIDGE_ROWS = 12_000


def autogluon(x, y, s, new, seconds, seed, folder):
    """A quarter of the groups are its tuning data, and it is then refitted on them all."""
    import pandas as pd
    from autogluon.tabular import TabularPredictor

    groups = np.random.default_rng(seed).permutation(np.unique(s))
    tuning, table = np.isin(s, groups[: max(1, round(len(groups) / 4))]), pd.DataFrame(x).add_prefix("f").assign(y=y)
    model = TabularPredictor("y", eval_metric="accuracy", path=str(folder / "models"), verbosity=0)
    model.fit(table[~tuning], tuning_data=table[tuning], time_limit=seconds, num_cpus=2)
    estimate = model.leaderboard()["score_val"].max()
    model.refit_full("best")
    return model.predict(pd.DataFrame(new).add_prefix("f")).to_numpy(), estimate


def flaml(x, y, s, new, seconds, seed, folder):
    from flaml import AutoML

    model, folds = AutoML(), min(5, len(np.unique(s)))
    validation = {"eval_method": "cv", "split_type": "group", "groups": s, "n_splits": folds}
    model.fit(
        x,
        y,
        task="classification",
        metric="accuracy",
        time_budget=seconds,
        seed=seed,
        n_jobs=2,
        verbose=0,
        **validation,
    )
    return model.predict(new), 1 - model.best_loss


def _plain(model, x, y, new):
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return make_pipeline(SimpleImputer(), StandardScaler(), model).fit(x, y).predict(new), np.nan


def logistic(x, y, s, new, seconds, seed, folder):
    from sklearn.linear_model import LogisticRegression

    return _plain(LogisticRegression(max_iter=300), x, y, new)


def extra_trees(x, y, s, new, seconds, seed, folder):
    from sklearn.ensemble import ExtraTreesClassifier

    return _plain(ExtraTreesClassifier(n_jobs=2, random_state=seed), x, y, new)


def mlp(x, y, s, new, seconds, seed, folder):
    from sklearn.neural_network import MLPClassifier

    return _plain(MLPClassifier(max_iter=max(20, 200_000 // len(y)), random_state=seed), x, y, new)


def pyriemann(x, y, s, new, seconds, seed, folder):
    """On covariance matrices, which the harness has filtered and, if adapted, re-centred."""
    from pyriemann.tangentspace import TangentSpace
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    return make_pipeline(TangentSpace(), LogisticRegression(max_iter=300)).fit(x, y).predict(new), np.nan


def minirocket(x, y, s, new, seconds, seed, folder):
    """4,000 kernels, whose thresholds see the training rows alone, and ridge regression."""
    from aeon.transformations.collection.convolution_based import MiniRocket
    from sklearn.linear_model import RidgeClassifierCV

    kernels = MiniRocket(n_kernels=4000, random_state=seed, n_jobs=2).fit(x)
    rows = np.random.default_rng(seed).permutation(len(y))[:_MOST_RIDGE_ROWS]
    return _plain(RidgeClassifierCV(np.logspace(0, 5, 6)), kernels.transform(x[rows]), y[rows], kernels.transform(new))


PEERS = {peer.__name__: peer for peer in (autogluon, flaml, logistic, extra_trees, mlp, pyriemann, minirocket)}

if __name__ == "__main__":
    name, seconds, seed, folder = sys.argv[1], float(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4])
    with np.load(folder / "given.npz") as given:
        predictions, estimate = PEERS[name](given["x"], given["y"], given["s"], given["new"], seconds, seed, folder)
        predictions = predictions.astype(given["y"].dtype)
    np.savez(folder / "answer.npz", predictions=predictions, estimate=estimate, seconds=time.monotonic() - STARTED)
