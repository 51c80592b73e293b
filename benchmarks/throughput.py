"""Model-epochs per second: the product's trials against a plain training loop.

The plain loop trains one network at a time in float32, with a DataLoader, default Adam and a separate step for
the adversary. Both sides get the same networks, batch size and cores. The product's time also includes building
the networks, predicting the held-out rows and probing the latents.
"""

import argparse
import threading
import time
from dataclasses import replace

import numpy as np
import torch
from torch.utils.data import DataLoader, TensorDataset

from autobayes.data.rows import Batch, Rows
from autobayes.learners.choices import DataProfile
from autobayes.nets.censors import Evidence
from autobayes.search.candidates import draw
from autobayes.search.executor import InProcess, Job
from autobayes.search.resolved import ResolvedSpace
from autobayes.search.settings import SearchSettings
from autobayes.search.space import load_space
from autobayes.search.strategies import choose_strategy
from autobayes.training.schedule import TimeBudget
from autobayes.training.trainer import Training
from benchmarks.protocol import dataset


def plain_loop(rows, split, recipe, steps):
    """Rows per second."""
    pool = split.training_rows(0)
    network = (learner := recipe.build(rows.task)).untrained(rows, [pool], seed=0)[0][0]
    adversaries = network.censors
    network.censors, critics, network.critics = torch.nn.ModuleDict(), network.critics, ()
    optimizer = torch.optim.Adam(network.parameters())
    adversary_optimizer = torch.optim.Adam(adversaries.parameters()) if critics else None
    loader = DataLoader(
        TensorDataset(*rows.take(pool)[:2], rows.group[pool]),
        learner.settings.training.batch_size,
        shuffle=True,
        drop_last=True,
    )
    generator = torch.Generator()
    latents = {}
    network.inference.blocks[0].register_forward_hook(lambda _, __, output: latents.update(z=output))

    def adversary_loss(z, batch):
        groups = batch.group
        return sum(net(Evidence(z, None, groups, groups, None, None), 0.1) for net in adversaries.values())

    done = 0
    while True:
        for x, y, s in loader:
            batch = Batch(x, y, y, s[:, None], s[:, None])
            if done == 10:
                start = time.perf_counter()
            if done == steps + 10:
                return steps * loader.batch_size / (time.perf_counter() - start)
            loss = network(batch, ramp=1.0, incomplete=False, generator=generator)
            optimizer.zero_grad()
            (loss + adversary_loss(latents["z"], batch)).backward()
            optimizer.step()
            if adversary_optimizer:
                adversary_optimizer.zero_grad()
                adversary_loss(latents["z"].detach(), batch).backward()
                adversary_optimizer.step()
            done += 1


class Repeats:
    def __init__(self, candidate, count):
        self.jobs = (Job(i, "full", candidate, i, TimeBudget()) for i in range(count))

    def next(self):
        return next(self.jobs, None)

    def finished(self, job, result):
        assert result.outcome, result.error


def product(rows, split, candidate, device):
    """Rows per second, over all the networks."""
    executor = InProcess(device, 1, threading.Event(), in_order=False)
    executor.run(rows, split, Repeats(with_steps(candidate, 5), executor.workers))
    start = time.perf_counter()
    executor.run(rows, split, Repeats(candidate, executor.workers))
    training = training_of(candidate)
    networks = executor.workers * split.n_folds * training.replicas
    return networks * training.steps * training.batch_size / (time.perf_counter() - start)


def training_of(candidate):
    return Training.model_validate(candidate.recipe.settings["training"])


def with_steps(candidate, steps):
    settings = candidate.recipe.settings | {"training": training_of(candidate).model_dump() | {"steps": steps}}
    return replace(candidate, recipe=candidate.recipe.model_copy(update={"settings": settings}))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["stress", "qmnist"])
    parser.add_argument("--device", default="cpu", help="the product's device; the plain loop stays on the CPU")
    parser.add_argument("--repeats", type=int, default=3, help="the two sides take turns, and medians are shown")
    arguments = parser.parse_args()
    print("| Set | Graph | Plain loop | Product | Ratio |\n|---|---|---|---|---|")
    for name in arguments.sets:
        data = dataset(name)
        (rows, shapes), split = Rows.of(data), choose_strategy(data, SearchSettings()).split(data, SearchSettings())
        domain = ResolvedSpace(load_space("default"), DataProfile.of(data, shapes))
        epoch = len(split.training_rows(0))
        for graph in ("A", "B", "Ez"):
            candidate = draw(domain, {"graph": graph})
            candidate = with_steps(candidate, min(training_of(candidate).steps, 1500))
            steps = 150 if name == "qmnist" else 1000
            rates = [
                (plain_loop(rows, split, candidate.recipe, steps), product(rows, split, candidate, arguments.device))
                for _ in range(arguments.repeats)
            ]
            plain, ours = np.median(rates, 0) / epoch
            print(f"| {name} | {graph} | {plain:.3g} | {ours:.3g} | {ours / plain:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
