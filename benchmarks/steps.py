"""What VOGN, IVON and StyleMix add to a training step, on one core."""

import argparse
import time

import torch

from autobayes.data.building import Roles, build_dataset
from autobayes.data.rows import Rows
from autobayes.data.samples import Samples
from autobayes.learners.choices import DataProfile
from autobayes.search.candidates import draw
from autobayes.search.resolved import ResolvedSpace
from autobayes.search.settings import SearchSettings
from autobayes.search.space import Space
from autobayes.search.strategies import choose_strategy
from autobayes.tensors.hardware import prepare_thread
from autobayes.training.schedule import Schedule
from autobayes.training.trainer import train
from benchmarks.detection import cifar
from benchmarks.protocol import load, markdown

ADAM = {"optimizer": "adamw"}
OPTIMISERS = [{"optimizer": "vogn"}, {"optimizer": "ivon"}]
CASES = [
    ("dense, stress", "stress", ADAM, OPTIMISERS, 200),
    ("dense 2 x 128, gas_drift", "gas_drift", ADAM | {"width": 128, "depth": 2}, OPTIMISERS, 100),
    ("lenet5, CIFAR-10", "cifar", ADAM | {"encoder": "lenet5"}, OPTIMISERS, 40),
    ("conv, CIFAR-10", "cifar", {}, [{"augmentation.stylemix": True}, {"augmentation.pixmix": True}], 20),
    (
        "resnet18 of 16 channels, CIFAR-10",
        "cifar",
        {"encoder": "resnet18", "encoder.resnet18.channels": 16},
        [{"augmentation.stylemix": True}],
        8,
    ),
]


def milliseconds(data, point, steps):
    """The fastest of three runs."""
    (rows, shapes), split = Rows.of(data), choose_strategy(data, SearchSettings()).split(data, SearchSettings())
    recipe = draw(ResolvedSpace(Space(), DataProfile.of(data, shapes)), {"graph": "A"} | point).recipe
    learner, times = recipe.build(rows.task), []
    for _ in range(3):
        networks, feeds = learner.untrained(rows, [split.training_rows(f) for f in range(split.n_folds)], 0)
        start = time.perf_counter()
        train(
            networks, feeds, rows, learner.settings.training, Schedule(steps), 0, convolutional=learner.learns_features
        )
        times.append(1000 * (time.perf_counter() - start) / steps)
    return min(times)


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    prepare_thread(1)
    torch.manual_seed(0)
    lines = []
    for title, name, base, changes, steps in CASES:
        x, *targets = cifar("train20k") if name == "cifar" else load(name)
        data = build_dataset(Samples(x, dict(zip("ys", targets, strict=False))), Roles("y", ["s"][: len(targets) - 1]))
        plain = milliseconds(data, base, steps)
        for change in changes:
            ours = milliseconds(data, base | change, steps)
            ((setting, value),) = change.items()
            lines.append(
                [
                    title,
                    value if isinstance(value, str) else setting.partition(".")[2],
                    plain,
                    ours,
                    f"{ours / plain:.2f}",
                ]
            )
    print(markdown(["Network", "With", "Without it, ms", "With it, ms", "Ratio"], lines))


if __name__ == "__main__":
    main()
