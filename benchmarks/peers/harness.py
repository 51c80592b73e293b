"""Install each peer, give it the features that a careful user would, and run it."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy import signal

from benchmarks.protocol import load, test_rows

ENVIRONMENTS = {
    "autogluon": ["autogluon.tabular[lightgbm,catboost,xgboost]==1.6.3", "torch"],
    "flaml": ["flaml[automl]==2.8.*"],
    "minirocket": ["aeon"],
    "scikit-learn": ["scikit-learn", "pyriemann"],
}
PLAIN = ("logistic", "extra_trees", "mlp", "pyriemann", "minirocket")
"""These take no budget."""
EEG_RATES = {"mi": 160}
SIGNALS = ("watch", "ninapro", "mi", "hapt", "mitbih_beats")


def python_of(peer, home):
    name = peer if peer in ENVIRONMENTS else "scikit-learn"
    folder = home / "environments" / name
    if not (folder / "ready").exists():
        subprocess.run([os.environ.get("PEER_PYTHON", sys.executable), "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", *ENVIRONMENTS[name]], check=True)
        (folder / "ready").touch()
    return folder / "bin/python"


def textbook_features(x, rate=None):
    """Each channel's usual time-domain features or, for EEG, its course at 5 Hz."""
    if rate:
        return signal.resample_poly(x, 5, rate, axis=-1).reshape(len(x), -1)
    centred, slope = x - x.mean(-1, keepdims=True), np.diff(x)
    crossings = [np.diff(np.signbit(values)).mean(-1) for values in (centred, slope)]
    levels = [x.mean(-1), x.std(-1), x.min(-1), x.max(-1), np.abs(x).mean(-1), np.sqrt((x**2).mean(-1))]
    return np.hstack([*levels, np.abs(slope).mean(-1), *crossings])


def covariances(x, rate):
    filtered = signal.sosfiltfilt(signal.butter(4, (8, 30), "band", fs=rate, output="sos"), x)
    c = filtered @ filtered.mT / x.shape[-1]
    return c + 1e-3 * np.trace(c, axis1=1, axis2=2)[:, None, None] / x.shape[1] * np.eye(x.shape[1])


FEATURES = {"pyriemann": covariances, "minirocket": lambda x, rate: x}


def reads(peer, name):
    return name in {"pyriemann": EEG_RATES, "minirocket": SIGNALS}.get(peer, [name])


def _standardised(rows):
    if rows.ndim == 2:
        return (rows - rows.mean(0)) / np.maximum(rows.std(0), 1e-9)
    values, vectors = np.linalg.eigh(rows.mean(0))
    whitening = vectors / values**0.5 @ vectors.T
    return whitening @ rows @ whitening


@functools.lru_cache(2)
def prepared(name, peer, adapted):
    x, y, s = load(name)
    x = x.astype(np.promote_types(x.dtype, np.float32))  # Squares of integers would overflow.
    if x.ndim == 3:
        x = FEATURES.get(peer, textbook_features)(x, EEG_RATES.get(name))
    for group in np.unique(s) if adapted else ():
        x[s == group] = _standardised(x[s == group])
    return x, y, s


def run_peer(cell, home, scratch):
    x, y, s = prepared(cell.set, cell.system, cell.adapted)
    test = test_rows(s, cell.fold)
    np.savez(scratch / "given.npz", x=x[~test], y=y[~test], s=s[~test], new=x[test])
    words = [Path(__file__).with_name("worker.py"), cell.system, str(cell.budget), str(cell.seed), scratch]
    done = subprocess.run([python_of(cell.system, home), *words], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:])
    with np.load(scratch / "answer.npz") as answer:
        found = {
            "accuracy": (answer["predictions"] == y[test]).mean(),
            "estimate": answer["estimate"],
            "seconds": answer["seconds"],
        }
        return {name: float(value) for name, value in found.items() if np.isfinite(value)}
