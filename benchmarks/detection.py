"""On CIFAR-10: with and without StyleMix, Adam against VOGN, and with and without ReAct.

Each row is one network, trained for a fixed number of epochs on nine tenths of train20k.npz. Runs go side by side,
one on each core, and nothing is timed. Results are cached in runs/benchmarks/joblib.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import torch
from autobayes_plugins.datasets.qmnist import read_idx
from joblib import Memory, Parallel, delayed

from autobayes import AutoBayesClassifier, Samples
from autobayes.data.named import dataset_folder
from autobayes.ood.comparison import compare, detectors_for, read
from autobayes.tasks.classification.charts import calibration_error
from autobayes.tasks.metric import find_metric
from benchmarks.protocol import markdown

RESNET = {"encoder": "resnet18", "encoder.resnet18.channels": 16}
ADAM = {"optimizer": "adamw", "optimizer.adamw.learning_rate": 0.005}
ARMS = {
    "ResNet-18, Adam": RESNET | ADAM,
    "ResNet-18, Adam, StyleMix": RESNET | ADAM | {"augmentation.stylemix": True},
    "LeNet-5, Adam": {"encoder": "lenet5"} | ADAM,
    "LeNet-5, Adam, neural StyleMix": {"encoder": "lenet5", "augmentation.neural_stylemix": True} | ADAM,
    "LeNet-5, VOGN": {"encoder": "lenet5", "optimizer": "vogn"},
    "LeNet-5, IVON": {"encoder": "lenet5", "optimizer": "ivon"},
}
DETECTORS = ["knn", "react+knn", "layerwise"]


def cifar(part):
    with np.load(dataset_folder("cifar10") / f"{part}.npz") as file:
        return file["x"], file["y"]


def unusual_sets():
    sets = {name: np.load(dataset_folder("ood") / f"{name}.npz")["x"] for name in ("svhn", "textures")}
    return sets | {"mnist": read_idx(dataset_folder("qmnist") / "qmnist-test-images-idx3-ubyte.gz")[:2000]}


def measure(settings, epochs, seed):
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as home:
        space = Path(home, "space.yaml")
        space.write_text(json.dumps({"settings": settings | {"length": epochs / 40, "smoothing": 0}}))
        model = AutoBayesClassifier(space=space, trials=1, budget="100h", random_state=seed).fit(*cifar("train20k"))
    predictor, (x, y) = model.predictor_, cifar("test5k")
    # The network's own probabilities, before the temperature that a search would give it.
    (network,) = predictor.members.values()
    p = network.models.predict(predictor.encode(x)).mean(0).numpy()
    detectors = detectors_for(predictor.ood, DETECTORS)
    unusual = {name: read(predictor, Samples(rows), detectors, usual=False) for name, rows in unusual_sets().items()}
    results = compare(read(predictor, Samples(x), detectors, usual=True), unusual, detectors)
    is_right = p.argmax(1) == y
    figures = [100 * is_right.mean(), find_metric("log_loss").score(y, p), 100 * calibration_error(p.max(1), is_right)]
    for name in DETECTORS:
        figures += list(100 * np.mean([(r.auroc, r.fpr95) for r in results if r.detector == name], 0))
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--resnet-epochs", type=int, default=30)
    parser.add_argument("--lenet-epochs", type=int, default=30)
    arguments = parser.parse_args()
    epochs = {arm: arguments.resnet_epochs if arm.startswith("ResNet") else arguments.lenet_epochs for arm in ARMS}
    cached = delayed(Memory("runs/benchmarks", verbose=0).cache(measure))
    runs = Parallel(2)(cached(ARMS[arm], epochs[arm], seed) for arm in ARMS for seed in range(arguments.seeds))
    rows = []
    for arm, figures in zip(ARMS, np.reshape(runs, (len(ARMS), arguments.seeds, -1)), strict=True):
        cells = zip(figures.mean(0), figures.std(0, ddof=len(figures) > 1), strict=True)
        rows.append([arm, *(f"{m:.{1 + (i == 1)}f} ± {sd:.{1 + (i == 1)}f}" for i, (m, sd) in enumerate(cells))])
    print(
        markdown(
            ["Network", "Accuracy", "NLL", "ECE", *(f"{d} {m}" for d in DETECTORS for m in ("AUROC", "FPR95"))], rows
        )
    )


if __name__ == "__main__":
    main()
